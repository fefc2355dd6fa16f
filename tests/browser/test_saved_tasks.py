from playwright.sync_api import expect

from agent_worker.scripted.replies import say


def test_a_starter_is_saved_and_then_picked_in_the_composer(site, page):
    expect(page.locator("#saved-choice")).to_have_count(0)
    page.goto(f"{site.url}/saved/")
    page.get_by_role("link", name="Mend flaky tests").click()
    page.get_by_role("group", name="Repositories").get_by_label("shop").check()
    expect(page.get_by_label("Cron line")).to_be_hidden()
    page.get_by_label("When it runs").select_option("cron")
    page.get_by_label("Cron line").fill("0 4 29 2 *")
    page.get_by_label("Time zone").fill("tokyo")
    page.get_by_text("More", exact=True).click()
    page.get_by_label("Mode", exact=True).select_option("read-only")
    page.get_by_label("Zero data retention").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#next-runs time").first).to_contain_text("04:00 JST")

    page.goto(site.url)
    page.get_by_label("Task", exact=True).fill("Only the cart's.")
    for _ in range(2):
        page.get_by_text("Saved tasks").click()
        page.get_by_role("button", name="Mend flaky tests").click()
        expect(page.get_by_label("Task", exact=True)).to_be_focused()
    assert "Find tests" not in page.evaluate("JSON.stringify(sessionStorage)")
    site.model.will([say("None is flaky.")])
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#head .status")).to_have_text("Done")
    expect(page.locator("#head")).to_have_attribute("data-mode", "read-only")
    expect(page.locator("#head")).to_have_attribute("data-zdr", "")
    asked = site.model.texts("user")[-1]
    assert (asked.count("Find tests"), asked.endswith("\n\nOnly the cart's.")) == (1, True)
