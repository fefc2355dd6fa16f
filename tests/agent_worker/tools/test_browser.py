import json
import re
import struct
import threading
from dataclasses import replace

import pytest

from agent_worker.browser.session import find_browser
from agent_worker.history import items
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Reason, Stop
from agent_worker.model.dialects import DIALECTS
from agent_worker.rules import Rules
from agent_worker.sandbox import egress
from agent_worker.sandbox.protocol import Command, Rights
from agent_worker.scripted.replies import Refusal, call, say
from agent_worker.tools import Toolbox, ToolContext, Toolset, built_in
from agent_worker.tools.browser import Browser
from tests.support import missing
from tests.support.agent import MemoryJournal, bash, question_of
from tests.support.servers import http_server

SECRET = "sk-live-0123456789"
SHOP = """<title>Shop</title><h1>Cart</h1>
<form onsubmit="event.preventDefault(); fetch('price').then(r => r.text()).then(price => {
    said.textContent = `${who.value} pays ${price} for ${size.value}`; console.log('paid')})">
<label>Name <input id=who></label><select id=size><option>S<option>L</select><button>Pay</button>
</form><p id=said></p><i>twice</i><i>twice</i><div style="height: 5000px"></div>
<button onclick="fetch('hang'); for (;;);">Hang</button>
<button onclick="confirm('Sure?') && window.open('help.html')">Help</button>
<img src="http://blocked.invalid/logo.png"><script>oops()</script>"""


@pytest.fixture
def shop(sandbox):
    """Serves a page on the sandbox's port 8000."""
    if not find_browser(sandbox):
        missing("Chromium")
    bash(sandbox, "cat >index.html; printf 7 >price", SHOP.encode())
    bash(sandbox, f"(echo '<p>{SECRET}'; seq -f '<p>line %g' 400) >key.html")
    bash(sandbox, "echo '<button onclick=window.close()>Close</button>' >help.html")
    server = sandbox.start(Command(["python3", "-um", "http.server", "8000"], 0))
    while b"Serving" not in server.collect(0.1, None, None).head:
        pass
    return server


def browsers_in(sandbox):
    return int(bash(sandbox, "grep -las 'remote-debuggin[g]' /proc/*/cmdline | wc -l"))


def test_a_page_is_opened_used_read_and_pictured(sandbox, shop, monkeypatch):
    context = ToolContext(sandbox, Masker([("key", SECRET)]), Stop(), 2000)
    tools = Toolbox(built_in(browser=True), context)

    def use(action, **arguments):
        return tools.run(tools.parse(items.build(call("browser", action=action, **arguments))), str)

    sandbox.set_rights(Rights())
    assert use("read").output == "No page is open. Open one with its url."
    assert browsers_in(sandbox) == 0

    first = use("screenshot", url="localhost:8000", width=390)
    path = re.search(r"\]\((/tmp/.*\.png)\)", first.output)[1]
    assert int(bash(sandbox, f"wc -c <{path}")) == len(first.images[0])
    assert struct.unpack(">II", first.images[0][16:24]) == (390, 800)
    assert "[uncaught] ReferenceError: oops is not defined" in first.output
    assert re.findall(r"proxy blocked (\S+)\.", first.output) == ["blocked.invalid"]

    ref = re.search(r'button "Pay" \[ref=(\w+)\]', use("type", target="Name", text="Zoë").output)[1]
    use("type", target="#size", text="L")
    assert "Zoë pays 7 for L" in use("click", target=ref).output
    assert "[log] paid" in use("console").output
    assert "2 elements match" in use("click", target="twice").output
    assert "Nothing on the page matches" in use("click", target="Refund").output
    tab = use("click", target="Help").output
    assert ("Page: http://localhost:8000/help.html" in tab, "Accepted: Sure?" in tab) == (
        True,
        True,
    )
    assert "Zoë pays" in use("click", target="Close").output
    whole = use("screenshot", full_page=True, path="/tmp/new/whole.png")
    assert "longer than the picture" in whole.output
    assert struct.unpack(">II", whole.images[0][16:24]) == (390, 4000)
    assert "could not be saved" in use("screenshot", path="/usr/a.png").output

    assert "Start the server" in use("open", url="http://localhost:8001/").output
    assert "(HTTP 404)" in use("open", url="http://127.0.0.1:8000/absent").output
    with http_server(lambda request: b"Outside") as address:
        outside = address.replace("127.0.0.1", "docs.test")
        monkeypatch.setattr(egress, "checked_addresses", lambda *_, **__: ["127.0.0.1"])
        monkeypatch.setattr(egress, "getproxies", dict)
        assert "not an allowed host" in use("open", url=outside).output
        sandbox.set_rights(Rights(hosts=frozenset([outside])))
        assert "Outside" in use("open", url=outside).output
    long = use("open", url="key.html").output
    assert "[secret: key]" in long
    assert "bytes cut" in long
    assert len(long) < 2100
    refused = use("screenshot")
    assert ("shows the secret key" in refused.output, refused.images) == (True, [])
    for hidden_from_outline in (
        f"<main aria-hidden=true><input value={SECRET}>",
        f"<p aria-hidden=true style='text-transform: uppercase'>{SECRET}",
        f"<div aria-hidden=true><template shadowrootmode=open><p>sk-<b>{SECRET[3:]}</template>",
    ):
        bash(sandbox, "cat >key.html", hidden_from_outline.encode())
        assert "shows the secret" in use("screenshot", url="key.html").output, hidden_from_outline

    def stop_once_it_hangs():
        while b"/hang" not in shop.collect(0.1, None, None).head:
            pass
        context.stop.request(Reason.CANCELLED)

    threading.Thread(target=stop_once_it_hangs, daemon=True).start()
    assert use("click", url="localhost:8000", target="Hang").outcome == "interrupted"
    while browsers_in(sandbox):
        pass
    context.stop = Stop()
    assert "No page is open" in use("read").output


def test_every_protocol_carries_a_screenshot_and_the_page_outlasts_a_claim(
    model, agent, sandbox, shop
):
    journal = MemoryJournal(policy="untrusted")
    model.will([call("browser", action="open", url="localhost:8000")], [say("Open.")])
    asked = question_of(agent(journal, browser=True))
    assert (asked.title, browsers_in(sandbox)) == ("browser: open http://localhost:8000", 0)
    journal.decide(asked, "once")
    assert agent(journal, browser=True).run_turn() == "Open."

    for preset, protocol in [("openai", "responses"), ("anthropic", "messages"), ("vllm", "chat")]:
        dialect = replace(DIALECTS[preset], protocol=protocol)
        model.will([call("browser", action="screenshot")], [say("Seen.")])
        journal = MemoryJournal(policy="untrusted")
        assert agent(journal, dialect, browser=True).run_turn() == "Seen."
        assert "iVBORw0KGgo" in json.dumps(model.requests[-1])

    blind = Refusal(400, "This model does not support image input")
    model.will([call("browser", action="screenshot")], blind, [say("Saved.")])
    assert agent(MemoryJournal(), browser=True).run_turn() == "Saved."
    assert "iVBORw0KGgo" not in json.dumps(model.requests[-1])
    assert "![a caption](/tmp/screenshot-" in model.outputs()[-1]


@pytest.mark.parametrize(
    ("arguments", "rules", "expected"),
    [
        ({"url": "localhost:3000"}, {"policy": "on-request"}, None),
        ({"url": "https://docs.test/a"}, {"policy": "on-request"}, (["docs.test"], "")),
        ({"url": "docs.test:81"}, {"policy": "untrusted"}, (["docs.test:81"], "browser")),
        ({"url": "https://docs.test"}, {"policy": "on-request", "hosts": ["docs.test"]}, None),
        ({"url": "https://docs.test"}, {"policy": "never"}, None),
        ({"action": "click", "target": "e1"}, {"policy": "untrusted"}, ([], "browser")),
        ({"url": "a.html"}, {"policy": "untrusted", "trusted": ["browser"]}, None),
        (
            {"path": "a.py"},
            {"policy": "untrusted", "trusted": ["browser"]},
            ([], "browser: save a.py"),
        ),
    ],
)
def test_approvals_follow_the_policy(arguments, rules, expected):
    asked = Browser(**{"action": "screenshot"} | arguments).question("1", Rules(**rules))
    assert (asked and (asked.hosts, asked.trust)) == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"action": "open"}, "open needs url"),
        ({"action": "click", "target": ""}, "click needs target"),
        ({"action": "open", "url": "javascript:go()"}, "must begin with http"),
        ({"action": "open", "url": "http://localhost:99999"}, "out of range"),
    ],
)
def test_an_incomplete_call_is_explained(arguments, words):
    with pytest.raises(ValueError, match=words):
        Browser(**arguments)


def test_a_small_model_is_not_offered_the_browser():
    names = [spec.definition["name"] for spec in built_in(Toolset.SIMPLE, browser=True)]
    assert "browser" not in names
