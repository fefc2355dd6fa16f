"""Four attempts side by side in Chromium, from the start to the pick."""

import threading

from playwright.sync_api import expect

from tests.browser.test_every_page import Inspector
from tests.support import races
from tests.support.git import commit

START = f"""
from webapp.accounts.models import User
from webapp.environments.models import Environment
from webapp.providers.models import Provider
from webapp.repos.models import Repository
from webapp.threads.actions import start_thread
shop, models = Repository.objects.get(), Provider.objects.get().models
Environment.objects.update_or_create(
    repository=shop, defaults=dict(checks={races.UNITTEST!r}, check_rounds=0)
)
first, *rivals = [
    models.create(name=name, input_price=price, output_price=price, context_window=272_000)
    for name, price in dict(deleting=1, whole=3, private=15, unpaid=None).items()
]
prompt = "A discount of 7% on 10.00 comes to <b>9.29</b>"
print(start_thread(User.objects.get(name="Admin"), shop, first, prompt, rivals=rivals).race_id)
"""


def test_the_page_follows_the_attempts_ranks_them_and_takes_the_pick(site, page):
    inspector, released = Inspector(page), threading.Event()
    commit(site.origin, races.FILES)
    site.model.will(*[lambda request: released.wait(120) and races.by_quality(request)] * 7)
    started = site.manage("shell", "-v0", "-c", START)
    assert not started.stderr
    task = started.stdout.strip()
    page.goto(f"{site.url}/tasks/{task}/")
    ranking = page.locator(".ranking")
    expect(ranking).to_contain_text("0 of 4 attempts have ended.")
    expect(page.get_by_role("button", name="Stop all")).to_be_visible()
    page.locator("#attempt-1").get_by_role("link", name="Attempt 1").click()
    box = page.locator("#follow-up")
    expect(box.get_by_role("button")).to_have_text(["Stop"])
    expect(box).to_have_css("border-top-style", "none")
    page.goto(f"{site.url}/tasks/{task}/")
    released.set()

    expect(ranking).to_contain_text("Attempt 2 ranks first.", timeout=180_000)
    expect(page.locator("#summary .status")).to_have_text("Needs a pick")
    expect(ranking.locator("li a")).to_have_text([f"Attempt {n}" for n in (2, 3, 1, 4)])
    expect(ranking).to_contain_text("do not set it apart from attempt 3, and it cost less.")
    expect(ranking).to_contain_text("It removes, skips or weakens existing tests.")
    expect(page.locator("#attempt-2")).to_contain_text("Attempt 3's 1 not counted")
    expect(page.locator("#attempt-4")).to_contain_text("quota")
    expect(page.locator("#diff-3")).to_contain_text("def _floor(n):")
    assert page.locator("main b", has_text="9.29").count() == 0
    assert page.locator(".answer b").count() == 0
    watched = "".join(page.locator("main").inner_html().split())
    page.reload()
    assert "".join(page.locator("main").inner_html().split()) == watched

    page.locator("#rival-1-2 summary").click()
    expect(page.locator("#rival-1-2")).to_contain_text("test_is_never_negative failed")
    inspector.inspect("task_attempts")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Pick attempt 3").click()
    expect(page.get_by_label("Follow-up")).to_be_visible()
    page.get_by_role("link", name="Attempt 3 of 4").click()
    expect(page.locator("#summary")).to_contain_text("Admin picked attempt 3.")
    expect(page.locator("main button")).to_have_count(0)
    page.get_by_role("link", name="See the runs").click()
    expect(page.locator("#transcript")).to_contain_text("attempt 2's tests on attempt 1")
    assert inspector.faults == []

    printed = site.json("compare", task[:8])
    assert (printed["recommended"], printed["picked"]) == (2, 3)
