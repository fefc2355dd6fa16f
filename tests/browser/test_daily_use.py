"""Reviewing a diff, following a long turn and finding a task again, in Chromium."""

import pytest
from playwright.sync_api import expect

from agent_worker.scripted.replies import say, shell
from tests.browser.test_story import transcript
from tests.support.model import Held

ELSEWHERE = """
    document.hasFocus = () => false;
    window.told = [];
    window.Notification = class {
        static permission = "granted";
        constructor(title, { body }) { told.push(`${title}: ${body}`); }
    };"""


@pytest.fixture
def home(install, page, become_admin, model, origin):
    install.use_model(model)
    become_admin(server := install.up())
    page.get_by_label("Address").fill(str(origin))
    page.get_by_role("button", name="Attach").click()
    page.get_by_label("Task", exact=True).wait_for()
    return server.url


def test_a_diff_is_reviewed_and_its_task_found_again(home, page, model):
    script = """echo 'print("hello, you")' > greet.py; mkdir lib; echo pinned > lib/uv.lock"""
    model.will([shell(script)], [say("Done.")])
    page.get_by_label("Task", exact=True).fill("Greet people")
    page.reload()
    page.get_by_role("button", name="Start task").click()
    changes = page.locator("#changes")
    expect(page.locator("#head .status")).to_have_text("Done")
    expect(changes.locator(".added mark")).to_have_text(", you")
    expect(changes).not_to_contain_text("pinned")
    page.keyboard.press("w")
    changes.get_by_role("link", name="uv.lock").click()
    changes.locator(".n-added").last.wait_for()
    expect(changes).to_contain_text("pinned")
    page.keyboard.press("s")
    expect(changes.locator(".split tr").first.locator(".code")).to_have_count(2)

    changes.locator(".split .n-added").click()
    page.get_by_label("Comment").fill("Say <who>")
    page.keyboard.press("Control+Enter")
    expect(changes.locator(".remarks p")).to_have_text("Say <who>")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("c")
    page.get_by_label("Comment").fill("Keep this")
    page.get_by_role("button", name="Save comment").click()
    expect(changes).to_contain_text("2 comments")
    page.reload()
    expect(changes.locator(".split .remarks")).to_have_count(2)
    changes.locator(".remarks", has_text="Keep this").get_by_role("button", name="Delete").click()
    expect(changes.locator(".split .remarks")).to_have_count(1)
    changes.locator(".remarks", has_text="Say").get_by_role("button", name="Edit").click()
    page.get_by_label("Comment").fill("Say who")
    page.keyboard.press("Control+Enter")
    expect(changes.locator(".remarks p")).to_have_text("Say who")
    model.will([shell("echo everyone > WHO")], [say("Added.")])
    page.get_by_role("button", name="Send to the agent").click()
    expect(changes.locator("h2")).to_have_text("3 files changed")
    assert 'greet.py, line 1:\n> print("hello, you")\nSay who' in model.texts("user")[-1]
    expect(changes.locator(".comment")).to_have_count(0)

    page.route("**/changes/*", lambda route: route.abort(), times=1)
    page.get_by_label("Changes of").select_option(label="Turn 2")
    page.get_by_role("button", name="Try again").click()
    expect(changes.locator(".file > summary code")).to_have_text(["WHO"])

    page.keyboard.press("i")
    page.keyboard.type("See @gre")
    page.get_by_role("option", name="greet.py").wait_for()
    page.keyboard.press("Enter")
    page.reload()
    expect(page.get_by_label("Follow-up")).to_have_value("See `greet.py` ")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Back to the list")
    page.keyboard.press("Escape")
    page.keyboard.press("u")
    expect(page.get_by_label("Task", exact=True)).to_have_value("")
    page.get_by_role("searchbox").fill("nothing like it")
    expect(page.locator("#tasks")).to_contain_text("No task matches")
    page.get_by_role("searchbox").fill("peop")
    expect(page.locator("#tasks strong")).to_have_text("Greet people")
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Follow-up")).to_have_value("See `greet.py` ")

    # As the head says it once ZDR is on. In one go, since the socket can replace the head.
    typed_under_zdr = """box => {
        document.getElementById("head").dataset.zdr = "";
        box.value = "Private";
        box.dispatchEvent(new Event("input", { bubbles: true }));
        return Object.values(sessionStorage).join();
    }"""
    stored = page.get_by_label("Follow-up").evaluate(typed_under_zdr)
    assert "Private" not in stored
    assert "greet.py" not in stored
    page.get_by_label("Follow-up").fill("")
    page.goto(home)
    page.get_by_label("Task", exact=True).fill("Unsent")
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("button", name="Sign in").wait_for()
    page.wait_for_load_state()
    assert page.evaluate("Object.values(sessionStorage).includes('Unsent')") is False


def test_a_long_turn_folds_stays_put_and_says_when_it_ends(home, page, model):
    page.add_init_script(ELSEWHERE)
    first = Held([say("Starting now.\n\n" + "More.\n\n" * 40), shell("true")], before="now.")
    last = Held([say("All but finished.")], before="finished.")
    commands = [shell(f"echo {n}; exit {int(n == 3)}") for n in range(7)]
    model.will(first, commands[:3], commands[3:], last)
    page.get_by_label("Task", exact=True).fill("Count")
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#live")).to_contain_text("Starting")
    expect(page).to_have_title("● Working · Count · Treadle")
    first.release.set()
    expect(page.locator("#live")).to_contain_text("All but")
    expect(page.locator("#live")).to_be_in_viewport()

    page.locator("#scroller").evaluate("each => each.scrollTop = 0")
    expect(page.get_by_role("button", name="Newest")).to_be_visible()
    last.release.set()
    expect(page).to_have_title("✓ Done · Count · Treadle")
    assert page.evaluate("told") == ["Done: Count"]
    expect(page.locator(".user_message")).to_be_in_viewport()
    page.get_by_role("button", name="Newest").click()
    expect(page.locator(".turn-end")).to_be_in_viewport()
    expect(page.locator(".run > summary > *")).to_have_text(
        ["8 commands", "echo 6; exit 0", "1 failed"]
    )
    watched = transcript(page)
    page.reload()
    assert transcript(page) == watched

    page.locator(".run > summary").click()
    page.locator(".call.failed").hover()
    page.get_by_role("link", name="Copy a link").click()
    linked = page.url
    page.goto(home)
    page.goto(linked)
    expect(page.locator(".linked.failed pre")).to_be_in_viewport()
