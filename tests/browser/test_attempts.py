"""A task with several attempts, from the composer to the pick, in Chromium."""

from playwright.sync_api import expect

from agent_worker.scripted.replies import say
from tests.browser.test_every_page import Inspector


def test_the_cost_is_shown_first_and_only_the_pick_takes_a_follow_up(site, page):
    inspector = Inspector(page)
    page.reload()
    expect(page.locator("[name=attempt_2]")).to_be_hidden()
    page.get_by_label("Task", exact=True).fill("What does it print?")
    page.locator("#attempts-choice summary").click()
    page.locator("[name=attempt_2]").select_option(label="other-model")
    page.reload()
    expect(page.locator("#estimate")).to_contain_text("other-model: unknown, as it has no prices")
    inspector.inspect("composer_attempts")

    site.model.will([say("It prints hello.")], [say("It prints hello.")])
    page.get_by_role("button", name="Start 2 attempts").click()
    page.wait_for_url("**/attempts/")
    page.goto(site.url)
    expect(page.locator("#tasks li")).to_have_count(1)
    expect(page.locator("#tasks .urgent .status")).to_have_text("Needs a pick")
    inspector.inspect("list_attempts")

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
