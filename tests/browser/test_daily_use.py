"""What people do with tasks every day, in Chromium."""

from playwright.sync_api import expect

from agent_worker.scripted.replies import Refusal, say, shell
from tests.browser.test_every_page import Inspector
from tests.browser.test_story import transcript
from tests.support.model import Held

ELSEWHERE = """
    document.hasFocus = () => false;
    window.told = [];
    window.Notification = class {
        static permission = "granted";
        constructor(title, { body }) { told.push(`${title}: ${body}`); }
    };"""
HOLD_NEXT_REQUEST = """() => {
    const { send } = XMLHttpRequest.prototype;
    XMLHttpRequest.prototype.send = function (body) {
        XMLHttpRequest.prototype.send = send;
        window.release = () => this.send(body);
    };
}"""


def test_a_diff_is_reviewed_and_its_task_found_again(site, page):
    model = site.model
    script = """echo 'print("hello, you")' > greet.py; mkdir lib; echo pinned > lib/uv.lock"""
    model.will([shell(script)], [say("Done.")])
    page.get_by_label("Task", exact=True).fill("@gr")
    page.get_by_role("option", name="greet.py").wait_for()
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
    page.evaluate(HOLD_NEXT_REQUEST)
    changes.locator(".remarks", has_text="Keep this").get_by_role("button", name="Delete").click()
    changes.locator(".remarks", has_text="Say").get_by_role("button", name="Edit").click()
    page.get_by_label("Comment").fill("Say who")
    page.keyboard.press("Control+Enter")
    page.evaluate("release()")  # The deletion and the edit are both under way.
    expect(changes.locator(".remarks p")).to_have_text("Say who")
    model.will([shell("echo everyone > WHO")], [say("Added.")])
    page.get_by_role("button", name="Send to the agent").click()
    expect(page.locator(".user_message q")).to_be_visible()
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


def test_a_long_turn_folds_stays_put_and_says_when_it_ends(site, page):
    model = site.model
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
    expect(page).to_have_title("○ No changes · Count · Treadle")
    assert page.evaluate("told") == ["No changes: Count"]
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
    page.goto(site.url)
    page.goto(linked)
    expect(page.locator(".linked.failed pre")).to_be_in_viewport()


def test_a_dropped_connection_leaves_no_gap_and_no_repeat(site, page):
    model = site.model
    page.add_init_script("""
        const Real = WebSocket;
        window.WebSocket = function (url) {
            return (window.socket = new Real(window.cut ? url.replace("/ws/", "/no/") : url));
        };""")
    pause = Held([say("Half way there."), shell("echo two")], before="there.")
    model.will([shell("echo one")], pause, [shell("echo three")], [say("Finished.")])
    run = site.start("run", "--repo", str(site.origin), "From a terminal")
    page.get_by_role("link", name="From a terminal").click()
    expect(page.locator("#live")).to_contain_text("Half way")

    page.evaluate("window.cut = true; window.socket.close()")
    expect(page.locator("#connection")).to_contain_text("Reconnecting…")
    pause.release.set()
    assert run.wait(60) == 0
    page.evaluate("window.cut = false")

    expect(page.locator("#head .status")).to_have_text("No changes")
    expect(page.locator("#connection")).to_be_hidden()
    expect(page.locator(".call samp")).to_have_text(["one", "two", "three"])
    expect(page.locator("#live")).to_be_empty()
    watched = transcript(page)
    page.reload()
    assert transcript(page) == watched


def test_stop_failure_and_retry_show_on_the_page_and_in_the_list(site, page):
    model = site.model
    model.will([shell("echo kept > work.txt; echo started; sleep 600")])
    page.get_by_label("Task", exact=True).fill("Take your time")
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#live")).to_contain_text("started")
    home = page.context.new_page()
    home.goto(site.url)
    listed = home.get_by_role("link", name="Take your time").locator(".status")
    expect(listed).to_have_text("Working")

    page.get_by_label("Follow-up").fill("a draft")
    page.get_by_role("button", name="Stop").click()
    expect(listed).to_have_text("Stopped")
    expect(page.locator("#changes")).to_contain_text("work.txt")

    model.will(Refusal(429, "You exceeded your current quota.", "insufficient_quota"))
    page.get_by_role("button", name="Continue").click()
    expect(page.locator(".failure")).to_contain_text("Add credit")
    model.will([say("All done.")])
    page.get_by_role("button", name="Retry").click()
    expect(listed).to_have_text("Done")
    expect(page.get_by_label("Follow-up")).to_have_value("a draft")

    page.get_by_label("Follow-up").fill("x" * 200_001)
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#refusal")).to_contain_text("the limit is 200,000")
    assert len(page.get_by_label("Follow-up").input_value()) == 200_001


def test_a_task_with_zero_data_retention_from_the_composer_to_its_receipt(site, page):
    page.on("dialog", lambda dialog: dialog.accept())
    site.model.will([shell("echo new > new.txt")], [say("I have added it.")])
    page.get_by_label("Task", exact=True).fill("A private matter")
    page.get_by_label("Zero data retention").check()
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#head .status")).to_have_text("Done")
    expect(page.locator("#head .zdr")).to_be_visible()

    onlooker = page.context.new_page()
    onlooker.goto(page.url)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    expect(page.get_by_role("button", name="Options")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Options").click()
    page.get_by_role("button", name="Erase", exact=True).click()
    for each in (page, onlooker):
        expect(each.locator(".receipt")).to_contain_text("by Admin, on request")
        assert "private matter" not in each.content()


def test_attempts_show_their_cost_first_and_only_the_pick_takes_a_follow_up(site, page):
    inspector = Inspector(page)
    page.reload()
    expect(page.locator("[name=attempt_2]")).to_be_hidden()
    page.get_by_label("Task", exact=True).fill("What do both make of it?")
    page.locator("#attempts-choice summary").click()
    page.locator("[name=attempt_2]").select_option(label="other-model")
    page.reload()
    expect(page.locator("#estimate")).to_contain_text("other-model: unknown, as it has no prices")
    inspector.inspect("composer_attempts")

    site.model.will([say("It prints hello.")], [say("It prints hello.")])
    page.get_by_role("button", name="Start 2 attempts").click()
    page.wait_for_url("**/attempts/")
    page.goto(site.url)
    row = page.locator("#tasks li", has_text="What do both make of it?")
    expect(row.locator(".status")).to_have_text(["Needs a pick"])

    page.goto(f"{site.url}/review/")
    page.locator(".summary", has_text="attempt 2 of 2").locator("a").click()
    page.get_by_role("link", name="Task page").click()
    expect(page.get_by_label("Follow-up")).to_be_hidden()
    inspector.inspect("attempt_unpicked")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Pick this one").click()
    expect(page.get_by_label("Follow-up")).to_be_visible()
    expect(page.locator("#transcript")).to_contain_text("Admin picked this attempt.")
    assert inspector.faults == []
