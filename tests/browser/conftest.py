from contextlib import contextmanager

import pytest
from playwright.sync_api import Locator, expect, sync_playwright

from tests.support import program
from tests.support.databases import fill_home
from tests.support.git import make_repository
from tests.support.install import Install, first_admin_link
from tests.support.model import FakeModel

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module", autouse=True)
def _no_quicker_than_scripts():
    """Playwright acts on a page's HTML before its scripts have come, which no person manages."""

    def after_load(act):
        def waiting(locator, *arguments, **options):
            locator.wait_for(state="attached")
            locator.page.wait_for_load_state()
            return act(locator, *arguments, **options)

        return waiting

    with pytest.MonkeyPatch.context() as patch:
        for name in ("click", "fill", "select_option", "evaluate"):
            patch.setattr(Locator, name, after_load(getattr(Locator, name)))
        yield


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session, since Django refuses queries beside Playwright's event loop."""
    # The shell is Chromium without its own windows, and needs a third of the time for a page.
    chromium = program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    flags = ["--disable-quic", "--disable-gpu", "--disable-software-rasterizer"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@contextmanager
def new_page(browser):
    """Fails the test if a script throws, or the page breaks its content security policy."""
    # Or a running task's pulsing dot has Chromium draw 60 frames a second, without a GPU.
    context = browser.new_context(viewport={"width": 1360, "height": 860}, reduced_motion="reduce")
    page = context.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    yield page
    for each in browser.contexts:
        each.close()
    assert not faults


@pytest.fixture
def page(browser):
    with new_page(browser) as made:
        yield made


def claim(page, server):
    page.goto(first_admin_link(server))
    page.get_by_label("Your name").fill("Admin")
    page.get_by_label("Email").fill("Admin@Example.test")
    page.get_by_label("Password").fill("a long pass phrase")
    page.get_by_role("button", name="Create admin").click()
    page.get_by_role("button", name="Sign out").wait_for()


@pytest.fixture
def become_admin(page):
    return lambda server: claim(page, server)


class Site(Install):
    """A running Treadle with an admin, two models and a repository."""

    def open(self, browser):
        self.model = self.enter_context(FakeModel())
        self.use_model(self.model)
        self.env |= {"TREADLE_MODEL": "test-model, other-model", "TREADLE_PROVIDER_ZDR": "1"}
        self.origin = make_repository(self.folder / "shop", {"greet.py": 'print("hello")\n'})
        self.server = self.up()
        self.url = self.server.url
        with new_page(browser) as page:
            claim(page, self.server)
            page.get_by_label("Address").fill(str(self.origin))
            page.get_by_role("button", name="Attach").click()
            page.get_by_label("Task", exact=True).wait_for()
            self.cookies = page.context.cookies()

    def crash_and_restart(self):
        self.server.kill()
        self.server.wait()
        self.server = self.serving(self.start("up", "--port", self.url.rpartition(":")[2]))


@pytest.fixture(scope="module")
def _site(browser, migrated_sqlite, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        fill_home(site.home, migrated_sqlite)
        site.open(browser)
        yield site


@pytest.fixture
def site(_site, page):
    """With `page` at its list, signed in. A module's tests share it, so other tasks are there."""
    _site.model.answers.clear()
    _site.model.faults.clear()
    page.context.add_cookies(_site.cookies)
    page.goto(_site.url)
    yield _site
    assert not _site.model.faults
