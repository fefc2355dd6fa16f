import pytest
from playwright.sync_api import Locator, expect, sync_playwright

from tests.support import program
from tests.support.install import first_admin_link

expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def _no_quicker_than_scripts(monkeypatch):
    """Playwright acts on a page's HTML before its scripts have come, which no person manages."""

    def after_load(act):
        def waiting(locator, *arguments, **options):
            locator.wait_for(state="attached")
            locator.page.wait_for_load_state()
            return act(locator, *arguments, **options)

        return waiting

    for name in ("click", "fill", "select_option", "evaluate"):
        monkeypatch.setattr(Locator, name, after_load(getattr(Locator, name)))


@pytest.fixture
def page():
    """Fails the test if a script throws, or the page breaks its content security policy."""
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_context(viewport={"width": 1360, "height": 860}).new_page()
        faults = []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        yield page
        browser.close()
    assert not faults


@pytest.fixture
def become_admin(page):
    def claim(server):
        page.goto(first_admin_link(server))
        page.get_by_label("Your name").fill("Admin")
        page.get_by_label("Email").fill("Admin@Example.test")
        page.get_by_label("Password").fill("a long pass phrase")
        page.get_by_role("button", name="Create admin").click()
        page.get_by_role("button", name="Sign out").wait_for()

    return claim
