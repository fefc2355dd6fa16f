"""Keeps a small home made by this release: `.venv/bin/python -m tests.releases.make`.

Run it once for each release. test_releases.py opens what it leaves with the code of the day.
"""

import json
import lzma
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from agent_worker.scripted.replies import Refusal, call, say, shell, think
from tests.support import servers
from tests.support.git import make_repository
from tests.support.install import Install
from tests.support.model import PNG, FakeModel, escalated, set_plan

SECRET_KEY = "the secret key of the kept homes, which guards nothing"
TOKEN = "forge-token-0123456789"
FILES = {"greet.py": 'print("hello")\n', "dot.png": PNG}

SET_UP = """
from django.core.management import call_command
from webapp.accounts.access import current_team
from webapp.accounts.actions import ensure_owner
from webapp.environments.models import Environment
from webapp.repos.actions import attach_repository
call_command("migrate", verbosity=0)
owner = ensure_owner()
repository = attach_repository(owner, current_team(owner), {url!r}, {token!r})
Environment.objects.create(repository=repository, agent_secrets={{"KEPT": "a-kept-secret"}})
"""
REVIEW = """
from webapp.accounts.actions import ensure_owner
from webapp.oversight import actions, scanning
from webapp.threads.models import Thread
scanning.scan_due()
actions.add_note(ensure_owner(), Thread.objects.earliest("created_at"), "Looks right.")
"""


def fill(install, model, url):
    """A task of each standing. Returns the id of the one that the test follows up."""

    def python(code):
        done = install.manage("shell", "-v0", "-c", code)
        assert done.returncode == 0, done.stderr

    def run(status, *arguments):
        print(f"A turn that ends as {status}…", flush=True)
        result = install.json("run", *arguments)
        assert result["status"] == status, result
        return result["thread"]

    python(SET_UP.format(url=url, token=TOKEN))
    look = call("view_image", path="dot.png")
    model.will([think("Hm."), set_plan("Write")], [shell("echo $KEPT; echo one > notes.txt"), look])
    model.will([say("Wrote **one**.")], [shell("echo twö >> notes.txt")], [say("Wrote two.")])
    first = run("completed", "--repo", url, "Write notes")
    run("completed", "--thread", first, "And more")
    model.will(
        [say("Quietly.")],
        [say("Briefly.")],
        Refusal(400, "No."),
        [escalated("curl https://example.test", "example.test")],
    )
    run("completed", "--repo", url, "--zdr", "Keep nothing")
    install.run("erase", run("completed", "--repo", url, "Erase this"))
    run("failed", "--repo", url, "Fail")
    run("waiting", "--repo", url, "--approvals", "on-request", "Ask")
    python(REVIEW)
    return first


def keep(home, folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(home / "storage", folder / "storage")
    with closing(sqlite3.connect(home / "treadle.sqlite3", isolation_level=None)) as database:
        database.execute("DELETE FROM operations_worker")  # It names this host.
        database.execute("VACUUM INTO ?", [str(home / "copy")])
    data = (home / "copy").read_bytes()
    assert bytes(home.parent) not in data
    (folder / "treadle.sqlite3.xz").write_bytes(lzma.compress(data))


def main():
    folder = Path(__file__).with_name(version("treadle").rpartition(".")[0])
    with tempfile.TemporaryDirectory() as name, Install(Path(name)) as install:
        origin = make_repository(install.folder / "remotes" / "shop", FILES)
        certificate = servers.make_certificate(install.folder / "server.pem")
        forge = install.enter_context(servers.GitServer(origin.parent, TOKEN, certificate))
        model = install.enter_context(FakeModel())
        ours = ("TREADLE_", "OPENAI_", "DATABASE_URL", "REDIS_URL")
        install.env = {k: v for k, v in install.env.items() if not k.startswith(ours)}
        install.env |= {"TREADLE_HOME": str(install.home), "TREADLE_SECRET_KEY": SECRET_KEY}
        install.env |= {"TREADLE_PROVIDER_ZDR": "1", "GIT_SSL_CAINFO": str(certificate)}
        install.use_model(model)
        first = fill(install, model, f"{forge.url}/shop")
        tasks = install.json("list")
        keep(install.home, folder)
    names = ("thread", "status", "answer", "error")
    facts = {"follow_up": first, "tasks": [{name: each[name] for name in names} for each in tasks]}
    (folder / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main()
