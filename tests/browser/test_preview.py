"""A real Vite project in a task's preview, in Chromium, embedded and with two workers."""

import json
import re
import shutil

import httpx
import pytest
from playwright.sync_api import expect

from agent_worker.scripted.replies import call, say, shell
from tests.browser.conftest import claim
from tests.support import missing
from tests.support.git import commit, git, make_repository
from tests.support.gitea import CACHE

PROJECT = {
    ".gitignore": "node_modules/.vite*\n",
    "package.json": '{"type": "module", "scripts": {"dev": "vite"}}',
    "index.html": '<!doctype html><html lang="en"><title>Shop</title><h1></h1>'
    '<script type="module" src="/main.js"></script></html>',
    "main.js": 'document.querySelector("h1").textContent = "Hello";\nimport.meta.hot.accept();\n',
    "sw.js": "",
}
# It shows what reaches it, which no page that sent a request could see.
LOGGER = """
import http.server
class Page(http.server.BaseHTTPRequestHandler):
    seen = []
    def do_GET(self):
        self.seen.append(self.path)
        self.send_response(302 if "?to=" in self.path else 200)
        self.send_header("Location", self.path.partition("?to=")[2])
        self.send_header("Set-Cookie", "cart=3; SameSite=Lax")
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        self.wfile.write(f"{self.seen} with {self.headers['Cookie']}".encode())
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", 8000), Page).serve_forever()
"""
TRIES = """async ({ treadle, task, other }) => {
    const outcome = (promise) => promise.then(() => "worked", () => "failed");
    const read = (url) => outcome(fetch(url, { credentials: "include" }));
    const send = (url) => fetch(url, { method: "POST", mode: "no-cors", credentials: "include" });
    const listen = (url) => outcome(new Promise((resolve, reject) => {
        const socket = new WebSocket(url.replace("http", "ws"));
        Object.assign(socket, { onmessage: resolve, onclose: reject });
    }));
    const frame = (src) => new Promise((onload) => {
        document.body.append(Object.assign(document.createElement("iframe"), { src, onload }));
    });
    for (const domain of ["localhost", new URL(treadle).hostname]) {
        document.cookie = `treadle_session=x; Domain=${domain}; Path=/tasks; Secure; SameSite=None`;
        document.cookie = `treadle_session=x; Domain=${domain}; Path=/tasks`;
    }
    document.cookie = "planted=1; Domain=previews.localhost; Path=/";
    await Promise.allSettled([send(`${task}archive/`), send(`${other}/posted`)]);
    await frame(`${other}/framed`);
    return {
        cookie: /treadle_(csrf|preview|session=[^x])/.test(document.cookie),
        parent: parent !== window && await outcome((async () => parent.document.cookie)()),
        page: await read(task),
        api: await read(`${treadle}/api/v1/tasks`),
        socket: await listen(task.replace("/tasks/", "/ws/tasks/")),
        other: await read(`${other}/read`),
        otherSocket: await listen(`${other}/socket`),
        worker: await outcome(navigator.serviceWorker.register("/sw.js")),
    };
}"""


def copy_package(name, project):
    source, target = (each / "node_modules" / name for each in (CACHE / "node-runners", project))
    if source.is_dir() and not target.exists():
        shutil.copytree(source, target)
        listed = json.loads((source / "package.json").read_text())
        for needed in listed.get("dependencies", {}) | listed.get("optionalDependencies", {}):
            copy_package(needed, project)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With Vite committed, since the sandbox has no registry."""
    folder = make_repository(tmp_path_factory.mktemp("vite") / "shop", {})
    copy_package("vite", folder)
    if not (folder / "node_modules").is_dir():
        missing("Vite, which scripts/setup --dev installs")
    # Or each clone would compress these 19 MB, and search them for deltas.
    git(folder, "config", "core.compression", "0")
    git(folder, "config", "pack.window", "0")
    commit(folder, PROJECT)
    return folder


def open_preview(page, url, model, command, *before):
    model.will([*before, call("exec_command", cmd=command, yield_time_ms=50)], [say("It runs.")])
    page.goto(url)
    page.get_by_label("Task", exact=True).fill("Serve it")
    page.get_by_role("button", name="Start task").click()
    expect(page.locator(".turn-end")).to_have_count(1)
    page.get_by_role("button", name="Workspace").click()
    page.get_by_role("button", name="Preview", exact=True).click()
    return page.frame_locator("#preview iframe")


def open_in_tab(page):
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open in a tab").click()
    opened.value.wait_for_url(re.compile(r"localhost:\d+/$"))
    return opened.value


def test_a_page_is_changed_previewed_edited_and_continued_and_reaches_nothing_else(
    either_install, model, page, project
):
    install, is_team = either_install, "REDIS_URL" in either_install.env
    install.use_model(model)
    install.env["TREADLE_AUTOMATIC_SETUP"] = "0"
    if is_team:  # As under a team's domain, all previews are then one site.
        install.env["TREADLE_PREVIEW_DOMAIN"] = "*.previews.localhost"
    server = install.up("--no-workers") if is_team else install.up("--host", "localhost")
    workers = [install.worker(), install.worker()] if is_team else []
    claim(page, server)
    page.get_by_label("Address").fill(str(project))
    page.get_by_role("button", name="Attach").click()
    page.get_by_label("Task", exact=True).wait_for()

    # Another task, whose preview is open in its pane and in a tab, and keeps its own cookie.
    second = page.context.new_page()
    logged = open_preview(second, server.url, model, f"python3 <<'END'{LOGGER}END").locator("body")
    expect(logged).to_contain_text("with None")
    second.get_by_role("button", name="Load").click()
    expect(logged).to_contain_text("with cart=3")
    other_tab = open_in_tab(second)
    other = other_tab.url.rstrip("/")

    vite, change = "node node_modules/vite/bin/vite.js", shell("sed -i s/Hello/Welcome/ main.js")
    heading = open_preview(page, server.url, model, vite, change).get_by_role("heading")
    expect(heading).to_have_text("Welcome")
    heading.evaluate("() => window.loadedOnce = true")

    page.get_by_role("button", name="Files", exact=True).click()
    page.locator("#file-view").get_by_role("button", name="main.js").click()
    text = page.get_by_label("The file's text")
    expect(text).to_have_value(re.compile("Welcome"))
    text.fill(text.input_value().replace("Welcome", "Welcome back"))
    page.locator("#file-view").get_by_role("button", name="Save").click()
    expect(page.locator("#file-state")).to_have_text("Saved")
    page.get_by_role("button", name="Preview", exact=True).click()
    expect(heading).to_have_text("Welcome back")

    model.will([shell("sed -i 's/back/back, Ada/' main.js")], [say("Done.")])
    page.get_by_label("Follow-up").fill("Add the name")
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.locator(".turn-end")).to_have_count(2)
    assert "main.js" in " ".join(model.texts("developer"))
    page.get_by_role("button", name="Workspace").click()
    expect(heading).to_have_text("Welcome back, Ada")
    assert heading.evaluate("() => window.loadedOnce")

    tab, task = open_in_tab(page), page.url.partition("#")[0]
    expect(tab.get_by_role("heading")).to_have_text("Welcome back, Ada")
    own = tab.url
    for script in (page.locator("#preview iframe").element_handle().content_frame(), tab):
        tried = script.evaluate(TRIES, {"treadle": server.url, "task": task, "other": other})
        assert set(tried.values()) == {False, "failed"}, tried
    tab.evaluate("(url) => { location = url }", f"{other}/sent")
    expect(tab.get_by_role("link", name="Open the preview")).to_be_visible()
    other_tab.reload()
    reached = re.findall(r"'(/.*?)'", other_tab.locator("body").inner_text())
    assert set(reached) - {"/favicon.ico"} == {"/"}
    expect(other_tab.locator("body")).to_have_text(re.compile("with cart=3$"))
    other_tab.goto(f"{other}/?to={own}", wait_until="commit")
    expect(other_tab.get_by_role("link", name="Open the preview")).to_be_visible()
    ours = [each for each in page.context.cookies(task) if each["name"] == "treadle_session"]
    assert [each["value"] != "x" for each in ours] == [True]

    page.goto(f"{server.url}/accounts/tokens/")
    page.get_by_label("Name").fill("Laptop")
    page.get_by_role("button", name="Create token").click()
    token = page.locator(".secret code").inner_text()
    task_id = task.split("/")[-2]
    answer = httpx.get(
        f"{server.url}/api/v1/tasks/{task_id}",
        headers={"Authorization": f"Bearer {token}"},
        trust_env=False,
    )
    assert not answer.json()["archived"]
    install.env |= {"TREADLE_URL": server.url, "TREADLE_TOKEN": token}
    port, link = install.run("previews", task_id[:8]).stdout.split()
    tab.goto(link, wait_until="commit")
    expect(tab.get_by_role("heading")).to_have_text("Welcome back, Ada")
    assert (port, link) == ("5173", own)
    with tab.expect_response(terminal := f"{task}terminal/") as opened:  # It would start a shell.
        tab.evaluate("(url) => { location = url }", terminal)
    assert opened.value.status == 403
    tab.wait_for_url(terminal)

    if workers:
        for worker in workers:
            worker.kill()
            worker.wait()
        tab.goto(f"{own}gone", wait_until="commit")
        expect(tab.locator("body")).to_contain_text(re.compile("was lost|is not running"))
    else:
        page.get_by_role("button", name="Sign out").click()
    expect(second.locator("#preview iframe")).to_have_count(0)
