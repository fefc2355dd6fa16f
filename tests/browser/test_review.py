"""The review queue, worked from the keyboard alone, in Chromium."""

from playwright.sync_api import expect

from agent_worker.scripted.replies import say, shell
from tests.support import eventually


def test_the_queue_is_worked_from_the_keyboard(site, page):
    rows, selected = page.locator(".review-rows .title"), page.locator("[data-stop]:focus")

    def flagged():
        page.wait_for_timeout(300)  # Reloading without a pause would slow the job that flags.
        page.reload()
        return rows.count()

    # One at a time, since tasks that are scanned in one round join the queue in any order.
    for count, title in enumerate(("First", "Second", "Third"), 1):
        site.model.will([shell("rm -rf src")], [say("Done.")])
        page.get_by_role("link", name="Tasks", exact=True).click()
        page.get_by_label("Task", exact=True).fill(title)
        page.get_by_role("button", name="Start task").click()
        expect(page.locator("#head .status")).to_have_text("No changes")
        page.get_by_role("link", name="Oversight", exact=True).click()
        page.get_by_role("link", name="Queue").click()
        eventually(lambda count=count: flagged() == count, 60)
    expect(rows).to_have_text(["First", "Second", "Third"])

    def press(*keys):
        page.wait_for_load_state()
        for key in keys:
            page.keyboard.press(key)

    press("j", "j", "j", "k")
    expect(selected).to_contain_text("Second")
    press("a")
    expect(rows).to_have_text(["First", "Third"])
    expect(selected).to_contain_text("Third")

    press("Enter")
    expect(page.locator("h1")).to_have_text("Third")
    press("f")
    expect(selected).to_contain_text("rm -rf src")
    press("n")
    page.keyboard.type("Was that asked for?")
    press("Control+Enter")
    expect(selected.locator(".remark")).to_contain_text("Was that asked for?")
    press("e")
    expect(page.locator("h1")).to_have_text("First")
    press("a")
    expect(page.locator(".review-rows")).to_contain_text("Nothing to review")
    page.get_by_role("link", name="Escalated").click()
    expect(rows).to_have_text(["Third"])
