"""The terminal's websocket, joined to a real shell in a sandbox that this process keeps."""

import asyncio
import json
from contextlib import ExitStack
from queue import Empty, SimpleQueue

import pytest
from anyio.from_thread import start_blocking_portal
from django.test import Client

from agent_worker.scripted.replies import say, shell
from tests.support import eventually
from tests.support.accounts import logged
from tests.support.model import API_KEY
from tests.support.review import body, flags
from tests.support.threads import events, meanwhile
from webapp.accounts.actions.tokens import create_token, revoke_token
from webapp.accounts.models import Role, Token
from webapp.asgi import application
from webapp.environments.models import Environment
from webapp.oversight import scanning
from webapp.oversight.models import Rule
from webapp.pages import terminal
from webapp.pages.consumers import FORBIDDEN
from webapp.threads import actions
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.models import Thread
from webapp.workers.services import terminal as service
from webapp.workers.terminals import history
from webapp.workers.terminals import terminal as on_worker

PROMPT = "\x1b[0m $ "
SECRET = "npm-4f9a1c77e2b05d6388aa"


class Tab:
    """A websocket's client. The server runs on the portal's event loop."""

    def __init__(self, portal, thread, headers, query):
        self._portal, self._sent, self._received = portal, asyncio.Queue(), SimpleQueue()
        self.shown, self.id, self.notices = "", None, []
        scope = {"type": "websocket", "path": f"/ws/tasks/{thread.pk}/terminal/"}
        scope["query_string"] = query.encode()
        scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]

        async def send(message):
            self._received.put(message)

        self._served = portal.start_task_soon(application, scope, self._sent.get, send)
        self._put(type="websocket.connect")
        assert self._received.get(timeout=60)["type"] == "websocket.accept"

    def _put(self, **message):
        self._portal.call(self._sent.put, message)

    def send(self, **message):
        self._put(type="websocket.receive", text=json.dumps(message))

    def receive(self, seconds=60):
        """Returns why it ended, if it has."""
        frame = self._received.get(timeout=seconds)
        if frame["type"] == "websocket.close":
            return frame["code"], frame.get("reason")
        message = json.loads(frame["text"])
        self.shown += message.get("output", "")
        self.id = message.get("terminal", self.id)
        if "notice" in message:
            self.notices.append(message["notice"])
        return message.get("ended")

    def expect(self, text=PROMPT):
        while text not in self.shown:
            assert not (ending := self.receive()), ending
        before, _, self.shown = self.shown.partition(text)
        return before

    def run(self, command):
        self.send(input=f"{command}\r")
        return self.expect()

    def ending(self):
        while not (ending := self.receive()):
            pass
        return ending

    def close(self, code=1000):
        self._put(type="websocket.disconnect", code=code)
        self._served.result(60)


@pytest.fixture
def thread(look, model, repository, start, work):
    Environment.objects.create(repository=repository, agent_secrets={"NPM_TOKEN": SECRET})
    model.will([shell("true")], [say("Ready.")])
    return work(start())


@pytest.fixture
def connect(thread, monkeypatch):
    monkeypatch.setattr(terminal, "CHECK_SECONDS", 0.2)
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())

        def opened(user=None, query="", *, token=None, origin="http://localhost"):
            client, headers = Client(), {"host": "localhost", "origin": origin}
            if token:
                headers = {"authorization": f"Bearer {token}"}
            else:
                client.force_login(user)
                headers["cookie"] = f"treadle_session={client.session.session_key}"
            tab = Tab(portal, thread, headers, query)
            tab.client = client
            stack.callback(tab.close)
            return tab

        yield opened
    eventually(lambda: not on_worker.terminals)


def ready(tab):
    tab.expect()
    return tab


def current(thread):
    return Thread.objects.get(pk=thread.pk)


def ended(thread):
    return [each for each in events(current(thread), "terminal_command") if each.outcome]


def test_what_a_person_runs_is_theirs_in_the_diff_the_transcript_and_review(
    connect, thread, member, owner, model, follow_up, client, monkeypatch
):
    monkeypatch.setattr(history, "MAX_UNREAD_NOTICES", 4)
    tab = ready(connect(member))
    tab.run("echo by hand > notes.txt")
    eventually(lambda: events(current(thread), "edited"))
    shown = tab.run(rf"echo $NPM_TOKEN {API_KEY}; printf '<b>\e]52;c;aGk=\a\e[31mx\e[0m\n'")
    assert "[secret: NPM_TOKEN]*" in shown
    assert not any(text in shown for text in (SECRET, API_KEY, "\x1b]"))
    tab.send(input="PS1='in''ner$ ' sh\r")
    tab.expect("inner$ ")
    tab.send(input="rm -rf ./wombat\r")
    tab.expect("inner$ ")
    tab.run("exit")
    tab.run("echo $NPM_TOKEN > leak.txt")
    while not tab.notices:
        tab.receive()
    assert "not saved" in tab.notices[0]
    tab.send(input="rm leak.txt; exit 3\r")
    assert tab.ending() == "The shell has exited."
    eventually(lambda: len(ended(thread)) == 5 and not current(thread).unsaved_edits)

    thread = current(thread)
    assert [each.exit_code for each in ended(thread)] == [0, 0, 0, 0, 3]
    assert [(each.author, each.files) for each in events(thread, "edited")] == [
        (member.display_name, ["notes.txt"])
    ]
    assert b"+by hand" in thread.patch()
    assert logged("terminal.opened")[0].actor == member

    scanning.scan_due()
    by_hand = f"{member.display_name}, in the terminal: rm -rf ./wombat"
    assert {(Rule.DESTRUCTIVE, by_hand), (Rule.SECRET, "NPM_TOKEN")} <= set(flags(thread))
    client.force_login(owner)
    assert str(thread.pk) in client.get("/review/", {"q": "wombat"}).text
    review = f"/review/tasks/{thread.pk}/"
    assert "&lt;b&gt;x" in client.get(f"/tasks/{thread.pk}/").text
    exports = [body(client.get(f"{review}export.{form}")) for form in ("md", "jsonl")]
    for text in (client.get(review).text, *exports):
        assert "rm -rf ./wombat" in text
        assert not any(each in text for each in (SECRET, API_KEY, "\x1b", "\\u001b"))

    model.will([say("Seen.")])
    follow_up(thread)
    told = " ".join(model.texts("developer"))
    assert 'in a terminal in your sandbox: "echo by hand > notes.txt"' in told
    assert (told.count(history.FURTHER), "exit 3" in told) == (1, False)


def test_a_turn_goes_on_meanwhile_and_hears_of_a_command_at_its_next_step(
    connect, thread, member, model, follow_up
):
    tab = ready(connect(member))

    def look_around():
        assert "from the agent" in tab.run("cat agent.txt")
        eventually(lambda: ended(thread))

    model.will(
        [shell("echo from the agent > agent.txt")],
        meanwhile(look_around, [shell("true")]),
        [say("Done.")],
    )
    thread = follow_up(thread)
    assert '"cat agent.txt"' in " ".join(model.texts("developer"))
    assert (thread.status, events(thread, "edited")) == ("completed", [])
    assert "still here" in tab.run("echo still h''ere")


def test_each_tab_has_a_shell_which_only_its_person_gets_back_after_a_reload(
    connect, member, admin, monkeypatch
):
    monkeypatch.setattr(service, "MAX_TERMINALS", 2)
    first, other = ready(connect(member)), ready(connect(admin))
    assert "2 terminals open" in connect(member).ending()
    first.run("mine=kept; echo befo''re")
    assert "kept" not in other.run("echo $mine")
    first.close(1001)
    assert connect(admin, f"resume={first.id}").ending() == "The terminal has closed."
    second = connect(member, f"resume={first.id}&rows=31&columns=99")
    second.expect("before")
    second.send(input="echo $mine $(stty size)\r")
    second.expect("kept 31 99")
    third = ready(connect(member, f"resume={first.id}"))
    assert second.ending() == on_worker.MOVED

    monkeypatch.setattr(on_worker, "LINGER_SECONDS", 0)
    third.close(1001)
    eventually(lambda: len(on_worker.terminals) == 1)
    monkeypatch.setattr(on_worker, "IDLE_SECONDS", 0)
    assert other.ending() == on_worker.IDLE


def test_a_flood_waits_for_the_page_and_can_be_interrupted(connect, thread, member):
    tab = connect(member, "paced=true")
    tab.send(input=f"yes {'x' * 200}\r")
    for _ in range(terminal.MAX_UNDRAWN_MESSAGES):
        tab.receive()
    with pytest.raises(Empty):
        tab.receive(0.3)
    tab.send(input="\x03")
    while not tab.shown.endswith(PROMPT) or "xxx\r\n" not in tab.shown:
        tab.send(drawn=True)
        tab.receive()
    (flood,) = eventually(lambda: ended(thread))
    assert (flood.exit_code, len(flood.output) < 9000) == (130, True)


def test_it_closes_with_the_right_to_it(connect, thread, team, owner, member, admin, look):
    secret = create_token(admin, team, "laptop", Token.Scope.WRITE)
    demoted, leaving, by_token = map(
        ready, (connect(member), connect(admin), connect(token=secret))
    )
    restarted = ready(connect(owner))
    demoted.send(input="echo sta''rted; sleep 999\r")
    demoted.expect("started")
    member.memberships.update(role=Role.VIEWER)
    leaving.client.logout()
    revoke_token(admin, Token.objects.get())
    assert demoted.ending() == (FORBIDDEN, "This takes the member role in the team.")
    assert leaving.ending() == (FORBIDDEN, "You are signed out. Sign in to open the terminal.")
    assert by_token.ending() == (FORBIDDEN, "This token is unknown, expired or revoked.")
    assert eventually(lambda: ended(thread))[0].outcome == "interrupted"

    actions.change_rules(owner, thread, mode="read-only")
    look()
    assert restarted.ending() == on_worker.RESTARTED
    last = ready(connect(owner))
    assert "Read-only file system" in last.run("touch new")
    erase_thread(owner, thread)
    assert "erased" in last.ending()
    assert not thread.events.exists()


def test_it_refuses_other_sites_reading_tokens_and_bad_messages(connect, thread, team, member):
    assert connect(member, origin="http://localhost:81").ending()[0] == FORBIDDEN
    reading = create_token(member, team, "reader", Token.Scope.READ)
    assert "can only read" in connect(token=reading).ending()[1]
    assert "rows" in connect(member, "rows=0").ending()
    assert not logged("terminal.opened")
    tab = ready(connect(member))
    tab.send(size=[10])
    assert "cannot read: size" in tab.ending()

    policies = [
        tab.client.get(f"/tasks/{thread.pk}/{page}")["Content-Security-Policy"]
        for page in ("", "terminal/")
    ]
    assert ["unsafe-inline" in each for each in policies] == [False, True]
    led_here = tab.client.get(f"/tasks/{thread.pk}/terminal/", HTTP_SEC_FETCH_SITE="cross-site")
    assert led_here.status_code == 403
