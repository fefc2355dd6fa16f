from playwright.sync_api import expect

from agent_worker.scripted.replies import say
from tests.support.git import make_repository

ZDR_REPOSITORY_AND_TASK = """
import os
from webapp.accounts.models import Team, User
from webapp.repos.actions import attach_repository
from webapp.saved_tasks import actions
from webapp.threads.actions.zdr import set_repository_zdr
team, user = Team.objects.get(), User.objects.get(email="admin@example.test")
set_repository_zdr(user, attach_repository(user, team, os.path.abspath("vault")), True)
actions.create(user, team, {"name": "Plain", "prompt": "Tidy up"})
actions.create(user, team, {"name": "Private", "prompt": "Audit it", "zdr": True})
"""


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


def test_ticked_repositories_and_zdr_last_through_a_reload_and_a_saved_task(site, page):
    make_repository(site.folder / "vault", {"key.txt": ""})
    made = site.manage("shell", "-c", ZDR_REPOSITORY_AND_TASK)
    assert made.returncode == 0, made.stderr
    prompt, zdr = page.get_by_label("Task", exact=True), page.locator("[name=zdr]")
    vault = page.get_by_role("group", name="Let the agent also read").get_by_label("vault")

    def pick(name):
        page.get_by_text("Saved tasks").click()
        page.get_by_role("button", name=name).click()
        expect(prompt).to_be_focused()

    for _ in range(2):
        page.reload()
        pick("Plain")
    expect(prompt).to_have_value("Tidy up")

    page.get_by_text("More", exact=True).click()
    vault.check()
    expect(zdr).to_be_disabled()
    assert page.evaluate("sessionStorage.length") == 0
    pick("Private")
    expect(vault).to_be_checked()
    vault.uncheck()
    expect(zdr).to_be_checked()
    expect(prompt).to_have_value("Audit it")
