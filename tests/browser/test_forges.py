from playwright.sync_api import expect

from tests.browser.test_every_page import Inspector


def test_connect_a_forge_and_pick_from_its_list(install, page, become_admin, github):
    alice = github.user("alice")
    wanted, *others = [github.repository(alice, {"a.py": ""}) for _ in range(3)][::-1]
    github.scopes = "repo"
    server = install.up()
    become_admin(server)
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Connect a forge").click()
    page.get_by_role("link", name="GitHub, with a token").click()
    page.get_by_label("Address").fill(github.url)
    page.get_by_label("Access token").fill(alice.token)
    page.get_by_role("button", name="Test and connect").click()

    rows = page.locator("#picking li:visible")
    expect(rows).to_have_count(3)
    page.get_by_label("Filter").fill("nothing like it")
    expect(rows).to_contain_text(["None found"])
    page.get_by_label("Filter").fill(f"{github.url}/{wanted}.git")
    page.get_by_label("Filter").press("Enter")
    expect(rows).to_have_count(1)
    page.get_by_role("button", name=f"Attach {wanted}").click()
    expect(page.get_by_role("status")).to_contain_text(f"Attached {wanted}. Treadle polls it.")
    expect(rows).to_contain_text(["Attached"])
    page.get_by_label("Filter").fill("")
    expect(page.get_by_role("button", name="Attach alice/")).to_have_count(len(others))

    inspector = Inspector(page)
    page.goto(f"{server.url}/forges/1/")
    page.get_by_role("button", name="Make a signing key").click()
    expect(page.locator(".commits .key")).to_contain_text("ssh-ed25519")
    inspector.inspect("forge_signing")
    page.goto(f"{server.url}/forges/new/")
    page.get_by_role("link", name="GitHub, as an App").click()
    page.get_by_label("Address").fill(github.url)
    page.get_by_role("button", name="Create it on GitHub").click()  # The fake confirms at once.
    expect(page.get_by_role("status")).to_contain_text("[bot].")
    expect(rows).to_have_count(3)
    page.goto(f"{server.url}/forges/app/created/")
    expect(page.get_by_role("alert")).to_contain_text("This link has expired")
    inspector.inspect("forge_app_failed")
    assert inspector.faults == []
