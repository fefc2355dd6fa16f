from playwright.sync_api import expect

from agent_worker.scripted.replies import say, shell


def test_a_task_with_zero_data_retention_from_the_composer_to_its_receipt(
    install, model, origin, page, become_admin
):
    install.use_model(model)
    install.env["TREADLE_PROVIDER_ZDR"] = "1"
    server = install.up()
    become_admin(server)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{server.url}/repositories/new/")
    page.get_by_label("Address").fill(str(origin))
    page.get_by_label("Address").press("Enter")
    expect(page.get_by_text("Attached shop")).to_be_visible()

    model.will([shell("echo new > new.txt")], [say("I have added it.")])
    page.goto(server.url)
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
