"""What a person does to a running task, in Chromium."""

import base64
import re

from playwright.sync_api import expect

from agent_worker.scripted.replies import Events, call, say, shell, stream
from tests.support.git import commit
from tests.support.model import PNG, Held, escalated
from tests.support.projects import LACKS_A_MODULE

PASTE = """async (box, data) => {
    const clipboardData = new DataTransfer();
    const bytes = Uint8Array.from(atob(data), (each) => each.charCodeAt(0));
    clipboardData.items.add(new File([bytes], "shot.png", { type: "image/png" }));
    box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def test_a_plan_an_approval_across_a_restart_and_a_denial(site, page):
    model = site.model
    status = page.locator("#head .status")
    blocked = page.locator(".blocked").get_by_role("button")
    model.will([shell("curl -s a.test")], [say("1. Fetch it.")])
    model.will([escalated("touch fetched", "a.test")])
    page.get_by_label("Task", exact=True).fill("Fetch it")
    page.locator("[name=mode]").select_option(label="Plan first")
    page.get_by_role("button", name="Start task").click()
    page.get_by_role("button", name="Carry out the plan").click()
    expect(status).to_have_text("Needs approval")
    expect(page.locator(".approval")).to_contain_text("It can reach a.test")
    expect(page.locator(".approval")).to_contain_text("It is needed.")

    site.crash_and_restart()
    model.will([escalated("touch more", "b.test")], [say("Fine.")])
    expect(blocked).to_have_count(2)
    page.locator(".approval").get_by_role("button", name="Allow for this task").click()
    expect(page.locator("#changes")).to_contain_text("fetched")
    expect(blocked).to_have_count(0)
    page.locator(".approval.open", has_text="b.test").get_by_role("textbox").fill("Not that one")
    page.keyboard.press("Enter")
    expect(status).to_have_text("Done")
    expect(page.locator(".approval > :first-child")).to_have_text(
        ["Admin allowed this for the task", "Admin denied this: Not that one"]
    )
    expect(page.locator(".call .ending").last).to_have_text("not run")

    page.get_by_role("button", name="Options").click()
    expect(page.locator(".allowed")).to_have_text("host: a.test")
    page.get_by_role("button", name="Take back").click()
    expect(page.locator(".allowed")).to_have_count(0)
    expect(blocked).to_have_count(2)
    page.get_by_label("Mode", exact=True).select_option(label="Read only")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#head .pill")).to_have_text("Read only")


def test_an_image_a_compaction_another_model_and_a_fork(site, page):
    model = site.model
    model.will([shell("seq 3000")], [say("One.")], [say("**My** notes.")], [say("Two.")])
    page.locator("[name=model]").select_option(label="test-model")
    box = page.get_by_label("Task", exact=True)
    box.fill("Look at this")
    box.evaluate(PASTE, base64.b64encode(PNG).decode())
    expect(page.locator(".attached img")).to_have_count(1)
    page.get_by_label("Branch").fill("gone")
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#refusal")).to_contain_text("no branch named")
    page.get_by_label("Branch").fill("")
    page.get_by_role("button", name="Start task").click()
    expect(page.locator(".user_message img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("#head .status")).to_have_text("No changes")

    page.get_by_role("button", name="Context").click()
    expect(page.locator(".chart svg g")).to_have_count(2)
    page.get_by_role("button", name="Compact now").click()
    page.locator(".compacted summary").click()
    expect(page.locator(".compacted strong")).to_have_text("My")
    expect(page.locator(".turn-end")).to_have_count(2)

    page.locator("#follow-up [name=model]").select_option(label="other-model")
    expect(page.locator("#switch")).to_contain_text("tokens again, uncached")
    page.get_by_label("Follow-up").fill("Again")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".breaks td:nth-child(2)")).to_have_text(
        ["Compaction request", "Model changed"]
    )
    expect(page.locator("#switch")).to_be_hidden()

    source = page.url
    page.get_by_role("button", name="Fork").first.click()
    expect(page.locator("#transcript > :last-child")).to_have_text("Admin forked the task here.")
    expect(page.locator(".agent_message")).to_have_text(["One."])
    assert page.url != source


def test_one_click_continues_a_paused_turn_in_every_tab_after_a_restart(site, page):
    usage = {"input_tokens": 1000, "output_tokens": 10_000_000}
    site.model.will(Events(stream([shell("touch kept")], usage)), [say("Finished.")])
    page.get_by_label("Task", exact=True).fill("Spend a lot")
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#head .status")).to_have_text("Paused")
    expect(page).to_have_title(re.compile("✋ Paused"))
    expect(page.locator("#changes")).to_contain_text("kept")
    site.crash_and_restart()
    other = page.context.new_page()
    other.goto(page.url)
    page.locator(".approval").get_by_role("button", name="Continue").dblclick()
    expect(other.locator("#head .status")).to_have_text("Done")
    expect(other.locator(".approval > :first-child")).to_have_text("Paused, and Admin continued")


def test_a_repair_is_folded_and_stays_open_for_its_reader(site, page):
    commit(site.origin, LACKS_A_MODULE)
    page.goto(f"{site.url}/repositories/1/environment/")
    page.get_by_role("button", name="Turn on").click()
    page.get_by_role("button", name="Turn off").wait_for()
    held = Held([say("It needs lib."), call("try_setup", script="touch ~/lib.py")], before="lib.")
    site.model.will([shell("grep import shop_spec.py # <b>")], held, [say("It is so.")])
    page.goto(site.url)
    page.get_by_label("Task", exact=True).fill("Why?")
    page.get_by_role("button", name="Start task").click()

    repair = page.locator(".repair")
    expect(repair.locator(".call.ok")).to_contain_text("# <b>")
    expect(repair.locator(".call")).to_be_hidden()
    repair.get_by_text("the model is repairing").click()
    held.release.set()
    expect(page.locator(".seen")).to_contain_text("no commands run")
    expect(repair).to_contain_text("The model repaired the setup")
    expect(repair.locator(".call .verb")).to_have_text(["$", "Try", "Environment", "Check"])
    expect(repair.get_by_text("It needs lib.")).to_be_visible()

    watched = repair.inner_text()
    page.reload()
    expect(repair.locator(".call")).to_have_count(4)
    expect(repair.locator(".call").first).to_be_hidden()
    repair.get_by_text("The model repaired").click()
    assert repair.inner_text() == watched

    page.goto(f"{site.url}/repositories/1/environment/")
    page.get_by_role("button", name="Turn off").click()
    page.get_by_role("button", name="Turn on").wait_for()
