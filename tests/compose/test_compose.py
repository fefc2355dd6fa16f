"""The team install of docs/containers.md, from `docker compose up` to a pull request on Gitea."""

import json
import re
import shutil
import ssl

import pytest
from playwright.sync_api import expect

from agent_worker.scripted.replies import call, say, shell
from tests.compose.engine import HOST
from tests.support import eventually
from tests.support.forge import Shop
from tests.support.gitea import SCOPES
from tests.support.model import API_KEY

pytestmark = [pytest.mark.compose, pytest.mark.timeout(3600)]

URL = "http://127.0.0.1:8000"
SERVE = "python3 -m http.server 8080"
WHILE_STOPPED = ["run", "--rm", "--no-deps", "worker", "treadle"]
SIGN_IN_LINK = (
    "PGPASSWORD=$(cat /secrets/database) .venv/bin/python manage.py signin_link admin@example.test"
)
PROJECT = {
    ".gitignore": "__pycache__/\n",
    "index.html": '<!doctype html><html lang="en"><title>Shop</title><h1>Hello</h1></html>\n',
    "test_page.py": "import pathlib, unittest\n"
    "class Page(unittest.TestCase):\n"
    "    def test_welcome(self):\n"
    "        self.assertIn('Welcome', pathlib.Path('index.html').read_text())\n",
    ".treadle/environment.toml": 'setup_script = "id -un > /etc/set-up-by"\n'
    'checks = ["python3 -m unittest"]\n'
    f'dev_server = "{SERVE}"\n'
    'pages = ["http://localhost:8080/"]\n',
}


def test_from_compose_up_to_a_pull_request_and_back_from_a_backup(
    docker, clone, compose, gitea, model, page
):
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    write_settings(clone, model)
    compose("up", "-d", "--build", "--scale", "worker=2")
    create_admin(page, compose("logs", "web"))

    shop = Shop(gitea, gitea.regular("bot", SCOPES), "admin")
    gitea.add_files(shop.maintainer, shop.name, PROJECT)
    attach(page, shop)
    pull = ask_for_a_pull_request(shop, model)
    task = only_task(compose)
    work_in_the_kept_sandbox(page, task)

    model.will([shell("sed -i s/Welcome/Welcome,\\ Ada/ index.html")], [say("Comment 1: Named.")])
    model.will([say("Welcome Ada\n\nThe heading has her name.")])
    shop.review(pull["number"], "Add the name.")
    (reply,) = eventually(lambda: shop.bot_replies(pull["number"]), 300)
    assert f"Pushed {shop.commits(pull['head']['ref'])[0]['sha']}" in reply

    eventually(lambda: compose("ps").count("(healthy)") == 5, 180)
    assert "ok    Sandbox" in compose("exec", "worker", "treadle", "doctor")
    link = compose("exec", "-u", "treadle", "web", "sh", "-c", SIGN_IN_LINK)
    assert f"{URL}/accounts/" in link

    back_up(compose)
    compose("stop", "web", "worker")
    assert len(docker("ps", "--quiet").split()) == 2  # PostgreSQL and Redis, and no sandbox.
    assert "Traceback" not in compose("logs")
    compose("down", "--volumes")
    docker.clear()  # The workspaces too, as on a new machine.
    restore(compose)
    compose(*WHILE_STOPPED, "rotate-key")
    compose("up", "-d")

    model.will([shell("cat index.html mine.txt")], [say("It is all there.")])
    answer = compose("exec", "web", "treadle", "run", "--thread", task, "Is it all there?")
    assert answer == "It is all there.\n"
    assert re.search(r"Welcome, Ada.*by hand", model.outputs()[-1], re.S)
    assert len(shop.pulls()) == 1
    assert "Traceback" not in compose("logs")


def from_containers(url):
    return url.replace("127.0.0.1", HOST)


def write_settings(clone, model):
    shutil.copy(ssl.get_default_verify_paths().cafile, clone / "company-ca.pem")
    settings = {
        "TREADLE_PUBLIC_URL": URL,
        "TREADLE_CA_FILE": "./company-ca.pem",
        "TREADLE_MODEL": "test-model",
        "TREADLE_CONTEXT_WINDOW": "272000",
        "OPENAI_API_KEY": API_KEY,
        "OPENAI_BASE_URL": from_containers(model.url),
    }
    lines = "".join(f"{name}={value}\n" for name, value in settings.items())
    (clone / ".env").write_text((clone / ".env.example").read_text() + lines)


def create_admin(page, log):
    page.goto(re.search(r"\S+/first-admin/\S+", log)[0])
    page.get_by_label("Your name").fill("Admin")
    page.get_by_label("Email").fill("admin@example.test")
    page.get_by_label("Password").fill("a long pass phrase")
    page.get_by_role("button", name="Create admin").click()
    page.get_by_role("button", name="Sign out").wait_for()


def attach(page, shop):
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Connect a forge").click()
    page.get_by_role("link", name="Gitea or Forgejo").click()
    page.get_by_label("Address").fill(from_containers(shop.gitea.url))
    page.get_by_label("Access token").fill(shop.bot.token)
    page.get_by_label("Run tasks as the repository's bot").check()
    page.get_by_role("button", name="Test and connect").click()
    page.get_by_role("button", name=f"Attach {shop.name}").click()
    expect(page.get_by_role("status")).to_contain_text(f"Attached {shop.name}.")


def ask_for_a_pull_request(shop, model):
    model.will(
        [shell("sed -i s/Hello/Welcome/ index.html; id -un; cat /etc/set-up-by")],
        [call("exec_command", cmd=SERVE, yield_time_ms=2000)],
        [call("browser", action="open", url="http://localhost:8080/")],
        [say("It says Welcome.")],
        [say("Welcome the visitor\n\nThe heading says Welcome.")],
    )
    shop.label(shop.issue())
    (pull,) = eventually(shop.pulls, 300)
    outputs = [each["output"] for each in model.requests[3]["input"] if "output" in each]
    assert "agent\nroot\n" in outputs[0]
    assert 'heading "Welcome"' in outputs[2]
    assert pull["title"] == "Welcome the visitor"  # A draft's would begin with WIP.
    assert "python3 -m unittest</code>: exit 0" in pull["body"]
    assert "1 page looks different" in pull["body"]
    return pull


def only_task(compose):
    (task,) = json.loads(compose("exec", "web", "treadle", "list", "--json"))
    return task["thread"]


def work_in_the_kept_sandbox(page, task):
    """The agent's server still runs, and the web container reaches it through a worker."""
    page.goto(f"{URL}/tasks/{task}/")
    page.get_by_role("button", name="Workspace").click()
    page.get_by_role("button", name="Preview", exact=True).click()
    expect(page.frame_locator("#preview iframe").get_by_role("heading")).to_have_text("Welcome")

    page.get_by_role("button", name="Terminal", exact=True).click()
    page.get_by_role("button", name="Open a terminal").click()
    rows = page.frame_locator("#terminal-slot iframe").locator(".xterm-rows")
    expect(rows).to_contain_text(re.compile(r"\$\s*$"))
    rows.click(force=True)
    page.keyboard.insert_text("echo by hand > mine.txt")
    page.keyboard.press("Enter")
    expect(page.locator("#transcript")).to_contain_text("Admin edited mine.txt")


def back_up(compose):
    compose("exec", "web", "rm", "-f", "/data/treadle.zip")
    compose("exec", "web", "treadle", "backup", "/data/treadle.zip")
    compose("cp", "web:/data/treadle.zip", ".")
    compose("cp", "web:/data/secret_key", "saved_secret_key")


def restore(compose):
    archive, key = "/data/treadle.zip", "/data/saved_secret_key"
    compose("up", "-d")
    compose("cp", "treadle.zip", "web:/data")
    compose("cp", "saved_secret_key", "web:/data")
    compose("exec", "web", "chown", "treadle", archive, key)
    compose("stop", "web", "worker")
    compose(*WHILE_STOPPED, "restore", archive, "--key-file", key, "--replace")
