"""Walks every page that a link leads to: axe-core finds nothing serious, and a phone fits it.

With SCREENSHOTS set to a folder, it leaves there a picture of each in both themes and widths.
"""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from django.urls import resolve
from playwright.sync_api import expect

from agent_worker.scripted.replies import call, say, shell, think
from tests.browser.test_pull_requests import CONNECT
from tests.support import missing
from tests.support.gitea import CACHE
from tests.support.model import escalated

AXE = CACHE / "axe-core-4.14.1.js"
DESK, PHONE = {"width": 1360, "height": 860}, {"width": 390, "height": 800}
VIOLATIONS = """async (runOnly) => {
    const options = { ...(runOnly && { runOnly }), preload: false, resultTypes: ["violations"] };
    const { violations } = await axe.run(options);
    const where = (nodes) => nodes.slice(0, 3).map((node) => node.target).join(", ");
    return violations.filter(({ impact }) => ["serious", "critical"].includes(impact))
        .map(({ id, nodes }) => `${id}: ${where(nodes)}`);
}"""
# What a theme or a width can change. All else is checked once.
LOOKS = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "link-name"]
LINKS = "a[href]:not([download], .skip, #permalink)"
# Django's and the API's own pages, and what is no page.
SKIPPED = re.compile(r"^/(admin|api)/|\.(csv|json|md|jsonl)$|/export/$|/requests/of/")

FILES = {
    "greet.py": "print(0)\n",
    "shop/cart.py": '''"""A cart and what it costs."""


def total(items, discount=0):
    """The price in cents."""
    subtotal = sum(item.price * item.count for item in items)
    return int(subtotal * (1 - discount / 100))


def receipt(items):
    return [f"{item.count} x {item.name}" for item in items]
''',
}
PATCH = """*** Begin Patch
*** Update File: shop/cart.py
-    return int(subtotal * (1 - discount / 100))
+    # In whole numbers, since a float can lose a cent.
+    return (subtotal * (100 - discount) + 50) // 100
*** Add File: tests/test_cart.py
+from shop.cart import total
+
+
+def test_an_empty_cart_is_free():
+    assert total([], discount=10) == 0
*** End Patch"""


class Inspector:
    def __init__(self, page):
        self.page, self.faults, self.names = page, [], set()

    def inspect(self, name):
        page = self.page
        self.names.add(name)
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        for theme, size, rules in (("dark", PHONE, LOOKS), ("light", DESK, None)):
            self._dress(name, theme, size)
            self.faults += [f"{name}, {theme}: {each}" for each in page.evaluate(VIOLATIONS, rules)]
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                self.faults.append(f"{name} is wider than {size['width']}")
            if "SCREENSHOTS" in os.environ:
                self._dress(name, "light" if theme == "dark" else "dark", size)

    def _dress(self, name, theme, size):
        self.page.set_viewport_size(size)
        self.page.emulate_media(color_scheme=theme, reduced_motion="reduce")
        if folder := os.environ.get("SCREENSHOTS"):
            path = Path(folder, f"{name}-{theme}-{size['width']}.png")
            self.page.screenshot(path=path, full_page=True)

    def walk(self, *addresses):
        """One page of each route that can be reached from these."""
        for address in (queue := list(addresses)):
            path = urlsplit(address).path
            if SKIPPED.search(path) or (name := resolve(path).url_name) in self.names:
                continue
            assert self.page.goto(address).ok, address
            self.inspect(name)
            links = "all => all.filter(a => a.origin === location.origin).map(a => a.href)"
            queue += self.page.locator(LINKS).evaluate_all(links)


def test_every_page_is_accessible_and_fits_a_phone(install, page, become_admin, model, github):
    if not AXE.exists():
        missing("axe-core, which scripts/setup --dev fetches")
    maintainer, app = github.user("maintainer"), github.app()
    github.install(app, name := github.repository(maintainer, FILES, {}))
    issue = {"title": "A discount loses a cent", "body": "7% off 10.00 comes to 9.29, not 9.30."}
    github.api(maintainer).post(f"/repos/{name}/issues", json=issue)
    install.use_model(model)
    become_admin(server := install.up())
    inspector = Inspector(page)
    inspector.inspect("first_run")
    connect = CONNECT.format(url=github.url, id=app.id, key=app.key, name=name)
    connect += "Workflow.objects.update(poll_seconds=3600)"
    assert not install.manage("shell", "-v0", "-c", connect).stderr

    reading = [shell(each) for each in ("ls", "git log -1", "cat shop/cart.py", "ls shop")]
    model.will(
        [think("The total is cut off, not rounded."), *reading],
        [call("apply_patch", input=PATCH), shell("git diff --color=always --stat")],
        [say("`total` now works in whole cents, and rounds half up.")],
        [say("Round discounts\n\nThey lost a cent.")],
    )
    page.goto(server.url)
    page.get_by_text("Pick an issue").click()
    page.get_by_role("button", name=issue["title"]).click()
    page.get_by_role("button", name="Start task").click()
    expect(page.locator("#head")).to_contain_text("PR open")
    expect(page.locator("#head .status")).to_have_text("Done")
    page.locator("#changes .n-added").nth(3).click()
    page.get_by_label("Comment").fill("Add a test with 7% off 10.00.")
    page.get_by_role("button", name="Save comment").click()
    page.locator(".remarks p").wait_for()
    inspector.inspect("task")
    in_review = page.url.replace("/tasks/", "/review/tasks/")
    for tab in ("Publish", "Context", "Options", "Changes"):
        page.get_by_role("button", name=tab, exact=True).click()
        page.locator(f"#{tab.lower()} h2").first.wait_for()
        inspector.inspect(f"task_{tab.lower()}")
    page.keyboard.press("w")
    page.keyboard.press("s")
    page.locator(".split").wait_for()
    inspector.inspect("task_split")
    page.keyboard.press("?")
    inspector.inspect("keys")

    model.will([escalated("curl https://docs.example.test", "docs.example.test")])
    page.goto(server.url)
    page.get_by_label("Task", exact=True).fill("Check the tax rates")
    page.get_by_role("button", name="Start task").click()
    page.locator(".approval.open").wait_for()
    inspector.inspect("task_waiting")
    waiting = page.url
    inspector.walk(in_review, in_review + "changes/", server.url + "/")
    assert {"settings", "review_queue", "review_changes", "audit_log"} <= inspector.names

    page.goto(waiting)
    page.get_by_role("button", name="Options").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Erase").click()
    page.locator(".receipt").wait_for()
    inspector.inspect("receipt")
    page.goto(f"{server.url}/nowhere/")
    inspector.inspect("not_found")
    page.context.clear_cookies()
    inspector.walk(f"{server.url}/accounts/login/")
    assert inspector.faults == []
