"""Visits every page: axe-core finds nothing serious, and a phone fits it.

With SCREENSHOTS set to a folder, it leaves there a picture of each in both themes and widths.
"""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from django.template.loader import render_to_string
from django.urls import resolve
from playwright.sync_api import expect

from agent_worker.scripted.replies import Refusal, call, say, shell, think
from tests.browser.test_pull_requests import CONNECT
from tests.browser.test_teams import invitation_link
from tests.support import eventually, missing
from tests.support.gitea import CACHE
from tests.support.install import first_admin_link
from tests.support.model import escalated

AXE = CACHE / "axe-core-4.14.1.js"
DESK, PHONE = {"width": 1360, "height": 860}, {"width": 390, "height": 800}
VIOLATIONS = """async (runOnly) => {
    if (!window.axe) loadAxe();
    // Scripts hear of a new theme or width with the next frame, and can then load or fade.
    do await new Promise(requestAnimationFrame);
    while (document.querySelector(".htmx-request, .htmx-settling"));
    const fading = () => document.getAnimations().find((each) => each instanceof CSSTransition);
    while (fading()) fading().finish();
    const options = { ...(runOnly && { runOnly }), preload: false, resultTypes: ["violations"] };
    const { violations } = await axe.run(options);
    const where = (nodes) => nodes.slice(0, 3).map((node) => node.target).join(", ");
    return violations.filter(({ impact }) => ["serious", "critical"].includes(impact))
        .map(({ id, nodes }) => `${id}: ${where(nodes)}`);
}"""
# What a theme or a width can change. All else is checked once.
LOOKS = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "link-name"]
LINKS = "a[href]:not([download], .skip, #permalink)"
# Django's and the API's own pages, which are named one by one, and what is no page.
NOT_FOLLOWED = re.compile(r"^/(admin|api)/|\.(csv|json|md|jsonl)$|/export/$|/requests/of/")
ERROR_PAGES = ["400", "403", "429", "500"]
ERROR_PAGES += [f"socialaccount/{name}" for name in ("authentication_error", "login_cancelled")]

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

SLACK = """
from webapp.accounts.models import Membership
from webapp.slack.actions import Link, link_token
own = Membership.objects.get()
slack = own.team.slack_connections.create(workspace="Acme", bot_name="treadle")
print(link_token(Link(slack.pk, own.user_id, "U1", "Ann")))
"""


class Inspector:
    def __init__(self, page):
        if not AXE.exists():
            missing("axe-core, which scripts/setup --dev fetches")
        self.page, self.faults, self.names = page, [], set()
        # Sent to the browser once, and compiled only where it is called.
        page.add_init_script(f"window.loadAxe = () => {{ {AXE.read_text()} }};")

    def inspect(self, name):
        page = self.page
        self.names.add(name)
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

    def visit(self, *addresses):
        for address in addresses:
            assert self.page.goto(address).ok, address
            self.inspect(resolve(urlsplit(address).path).url_name)

    def walk(self, *addresses):
        """One page of each route that can be reached from these."""
        for address in (queue := list(addresses)):
            path = urlsplit(address).path
            if NOT_FOLLOWED.search(path) or resolve(path).url_name in self.names:
                continue
            self.visit(address)
            links = "all => all.filter(a => a.origin === location.origin).map(a => a.href)"
            queue += self.page.locator(LINKS).evaluate_all(links)


def test_the_pages_of_tasks_and_settings(install, page, become_admin, model, github):
    maintainer, app = github.user("maintainer"), github.app()
    github.install(app, name := github.repository(maintainer, FILES, {}))
    issue = {"title": "A discount loses a cent", "body": "7% off 10.00 comes to 9.29, not 9.30."}
    github.api(maintainer).post(f"/repos/{name}/issues", json=issue)
    install.use_model(model)
    inspector = Inspector(page)
    become_admin(server := install.up())
    connect = CONNECT.format(url=github.url, id=app.id, key=app.key, name=name, other=name)
    connect += "Workflow.objects.update(poll_seconds=3600)"
    connect += "\nfrom tests.support.evals import stopped_eval; stopped_eval()"
    connect += "\nfrom tests.support import saved_tasks; saved_tasks.saved_task_with_runs()"
    connect += "\nfrom tests.support.receivers import failed_webhook; failed_webhook()"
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
    for tab in ("Publish", "Context", "Options", "Workspace", "Changes"):
        page.get_by_role("button", name=tab, exact=True).click()
        page.locator(f"#{tab.lower()} h2").first.wait_for()
        inspector.inspect(f"task_{tab.lower()}")
    page.get_by_role("button", name="Edit ").first.click()
    page.get_by_label("The file's text").wait_for()
    inspector.inspect("task_editor")
    page.get_by_role("button", name="← Files").click()
    page.locator(".file-list").wait_for()
    inspector.inspect("task_files")
    page.get_by_role("button", name="Changes", exact=True).click()
    page.keyboard.press("w")
    page.keyboard.press("s")
    page.locator(".split").wait_for()
    inspector.inspect("task_split")
    page.keyboard.press("?")
    inspector.inspect("keys")

    found = {"path": "shop/cart.py", "start_line": 8, "severity": "blocking"}
    found |= {"title": "A fractional discount gives a float", "why": "`//` keeps a float a float."}
    found |= {"suggestion": "    return round(subtotal * (100 - discount) / 100)"}
    command = "! grep -q '// 100' shop/cart.py"
    model.will([call("report_finding", **found, command=command)], [say("One fault.")])
    page.goto(f"{server.url}/code-review/")
    inspector.inspect("review_new")
    page.get_by_label("Address of the pull request").fill(f"{github.url}/{name}/pull/2")
    page.get_by_role("button", name="Start the review").click()
    expect(page.locator("#changes h2")).to_have_text(re.compile("^1 blocking finding"))
    page.get_by_role("button", name="Findings").click()
    inspector.inspect("task_findings")

    model.will([escalated("curl https://docs.example.test", "docs.example.test")])
    page.goto(server.url)
    page.get_by_label("Task", exact=True).fill("Check the tax rates")
    page.get_by_role("button", name="Start task").click()
    page.locator(".approval.open").wait_for()
    inspector.inspect("task_waiting")
    waiting = page.url
    page.goto(f"data:text/html,<a href='{waiting}previews/5173/'>From another site</a>")
    page.get_by_role("link").click()
    page.get_by_role("link", name="Open the preview").wait_for()
    inspector.inspect("task_preview")
    inspector.walk(in_review, in_review + "changes/", server.url + "/")
    assert {"provider_model", "review_queue", "review_changes", "audit_log"} <= inspector.names
    assert {"evals", "eval_new", "eval"} <= inspector.names
    assert {"saved_task_new", "saved_task_edit", "saved_task_webhook"} <= inspector.names
    assert {"notifications", "webhooks", "webhook"} <= inspector.names

    page.goto(waiting)
    model.will(Refusal(429, "You exceeded your current quota.", "insufficient_quota"))
    page.get_by_role("button", name="Deny").click()
    page.locator(".failure").wait_for()
    inspector.inspect("task_failed")
    page.get_by_role("button", name="Options").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Erase").click()
    page.locator(".receipt").wait_for()
    inspector.inspect("receipt")
    page.goto(in_review.replace("/review/", "/"))
    server.kill()
    expect(page.locator("#connection")).to_contain_text("Reconnecting")
    page.get_by_role("button", name="Context").click()
    page.locator("#context").get_by_role("button", name="Try again").wait_for()
    inspector.inspect("task_disconnected")
    assert inspector.faults == []


def test_the_pages_behind_secret_links_and_those_of_libraries(install, page, become_admin):
    server, inspector = install.up(), Inspector(page)
    inspector.visit(first_admin_link(server))
    become_admin(server)
    inspector.inspect("first_run")
    tables = ("", "accounts/user/", "accounts/user/1/change/", "accounts/user/1/history/")
    inspector.visit(*(f"{server.url}/admin/{each}" for each in tables))
    page.goto(f"{server.url}/api/v1/docs")
    page.locator(".opblock-post .opblock-summary-control").first.click()
    page.locator(".responses-table").wait_for()
    inspector.inspect("api_docs")
    slack_link = install.manage("shell", "-v0", "-c", SLACK).stdout.strip()
    inspector.visit(f"{server.url}/slack/", f"{server.url}/slack/link/{slack_link}/")
    invitation = invitation_link(page, server)
    inspector.inspect("invited")
    page.goto(f"{server.url}/nowhere/")
    inspector.inspect("not_found")
    for name in ERROR_PAGES:  # Hard to provoke, so they are rendered here.
        html = render_to_string(f"{name}.html")
        page.route(
            "**/nowhere/",
            lambda route, _, html=html: route.fulfill(body=html, content_type="text/html"),
            times=1,
        )
        page.reload()
        expect(page.locator("h1")).to_have_text(re.search("<h1>(.*)</h1>", html)[1])
        inspector.inspect(name.rpartition("/")[2])

    page.context.clear_cookies()
    printed = install.manage("signin_link", "admin@example.test").stdout
    sign_in_link = server.url + urlsplit(printed.split()[-1]).path
    inspector.visit(f"{server.url}/accounts/login/", invitation, sign_in_link)
    inspector.visit(f"{server.url}/accounts/password/reset/")
    page.get_by_label("Email").fill("admin@example.test")
    page.get_by_role("button", name="Send the link").click()
    page.get_by_text("Look for your link").wait_for()
    inspector.inspect("reset_sent")
    reset_link = eventually(lambda: re.search(r"http\S+/key/\S+/", server.log.read_text()))[0]
    inspector.visit(reset_link)
    expect(page.locator("h1")).to_have_text("Choose a password")
    page.context.clear_cookies()
    page.get_by_role("button", name="Save and sign in").evaluate("each => each.form.submit()")
    page.get_by_text("That form was refused").wait_for()
    inspector.inspect("form_refused")
    assert inspector.faults == []
