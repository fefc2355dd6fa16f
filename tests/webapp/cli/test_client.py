"""The command as a client of a real server."""

import json
import os
import pty
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import Events, say, shell, stream
from tests.support import eventually, free_port
from tests.support.git import git
from tests.support.install import BIN, Install
from tests.support.model import escalated
from tests.support.relay import Relay
from webapp.cli import connection
from webapp.cli.backend import connect
from webapp.cli.early_start import read_request
from webapp.cli.server_repositories import addresses_for
from webapp.repos.address import parse_address
from webapp.repos.identity import same_repository

SET_UP = """
import sys
from webapp.cli.home import open_home
owner = open_home()
from webapp.accounts.access import current_team
from webapp.accounts.actions.tokens import create_token
from webapp.environments.models import Environment
from webapp.repos.actions import attach_repository
team = current_team(owner)
repository = attach_repository(owner, team, sys.argv[1])
Environment.objects.create(repository=repository, checks="test ! -e bad")
print(create_token(owner, team, "Laptop", "write"))
"""
LOSING_THE_REPLY = """
import signal, sys, time
from webapp.cli import early_start, main, signals
start_early, early_start.TIMEOUT_SECONDS = early_start.start_early, 120
def lose_reply(arguments):
    early = start_early(arguments)
    assert early.reply
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL  # Or a task could start after it.
    assert not {"typer", "rich", "pydantic", "httpx", "git", "chardet"} & set(sys.modules)
    while not signals._held:  # Ctrl-C comes before the command follows the task.
        time.sleep(0.05)
    return early._replace(reply=b"")
early_start.start_early = lose_reply
# The server refuses the repeated key unless both requests mean the same.
sys.argv[1:] = "run Go --json --repo . --branch trunk --model test-model".split()
sys.argv += "--cwd . --effort low --mode plan --approvals never".split()
main.app()
"""
WAIT = "touch begun; until [ -e go.log ]; do sleep 0.05; done"


@pytest.fixture
def server(install, model, origin):
    install.use_model(model)
    made = install.run("-c", SET_UP, str(origin), program="python")
    assert made.returncode == 0, made.stderr
    process = install.up()
    process.token = made.stdout.strip()
    return process


@pytest.fixture
def laptop(server, origin, tmp_path):
    """In a clone, with a home that must never come to exist."""
    git(origin, "clone", "-q", ".", str(tmp_path / "clone"))
    with Install(tmp_path / "clone") as client:
        client.env |= {"TREADLE_URL": server.url, "TREADLE_TOKEN": server.token}
        yield client
    assert not client.home.exists()


def test_attempts_are_run_answered_compared_picked_and_applied(laptop, model):
    def answer(request):
        return [say("Done") if any("output" in x for x in request["input"]) else shell("echo > a")]

    model.will(*[answer] * 4)
    asked = laptop.run("run", "Go", "--attempts", "2", "--approvals", "untrusted", "--json")
    task = json.loads(asked.stdout)
    name, (one, two) = task["thread"], (each["id"] for each in task["attempts"])
    assert (asked.returncode, task["outcome"]) == (1, "waiting")
    assert f"treadle approve {two[:8]}" in asked.stderr
    assert laptop.run("deny", one).returncode == laptop.run("approve", two).returncode == 0

    waited = laptop.run("wait", name, "--json")
    compared = json.loads(waited.stdout)["comparison"]
    assert (waited.returncode, compared["recommended"]) == (4, 2)
    assert "Attempt 2 ranks first." in laptop.run("compare", compared["url"], "--again").stdout
    assert laptop.run("pick", name, "2").stdout == "Done\n"
    assert laptop.run("apply", name).stdout.split() == ["applied", "a"]


def test_a_task_is_run_approved_applied_published_and_erased(laptop, model, origin):
    model.will([shell("echo 1 > a")], [say("First \x1b[2Janswer")])
    asked = laptop.run("run", "--approvals", "untrusted", "--json", stdin="\ufeffGo\r\non")
    task = json.loads(asked.stdout)["thread"]
    assert (asked.returncode, model.texts("user")[-1]) == (1, "Go\non")
    assert "Needs approval:\necho 1 > a" in asked.stderr
    assert f"committed in {origin}." in asked.stderr

    done = laptop.run("approve", task[:6])
    assert (done.returncode, done.stdout) == (0, "First \\x1b[2Janswer\n")
    assert "Check: test ! -e bad\n  passed" in done.stderr
    assert laptop.json("list") == [laptop.json("wait", task)]

    assert laptop.run("apply", task).stdout == "applied   a\n"
    assert (laptop.folder / "a").read_text() == "1\n"
    published = laptop.run("pr", task)
    assert "Pushed" in published.stderr
    assert git(origin, "show", f"{published.stdout.strip()}:a") == "1"
    assert git(origin, "rev-parse", published.stdout.strip()) in laptop.run("erase", task).stdout


def test_local_work_is_sent_and_the_tasks_files_are_read_and_edited(laptop, model):
    (laptop.folder / "mine").write_text("local\r\n")
    model.will([shell("cp mine copy")], [say("Done")])
    done = laptop.run("run", "--include-changes", "--json", "Go")
    task = json.loads(done.stdout)["thread"]
    assert "Sent your changes to mine." in done.stderr
    assert laptop.run("files", task, "--search", "LOCAL").stdout == "copy:1: local\nmine:1: local\n"

    laptop.env["VISUAL"] = "sed -i s/local/edited/"
    assert "Saved copy." in laptop.run("edit", task, "copy").stderr
    laptop.env["VISUAL"] = "echo typed >"
    refused = laptop.run("edit", task, "copy", "--new").stderr
    assert "exists already" in refused
    draft = Path(refused.split()[-1])
    assert draft.read_text() == "typed\n"
    shutil.rmtree(draft.parent)

    assert laptop.run("edit", task, "mine", "--delete").returncode == 0
    assert laptop.run("apply", task).returncode == 0
    assert (laptop.folder / "copy").read_bytes() == b"edited\r\n"
    assert not (laptop.folder / "mine").exists()


def test_run_wait_and_check_exit_3_while_the_checks_fail(laptop, model):
    model.will([shell("touch bad")], [say("It passes.")], [say("Everything passes.")])
    done = laptop.run("run", "Go", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["outcome"]) == (
        3,
        "completed",
        "checks_failed",
    )
    assert (result["checks"]["outcome"], result["seen"]["commands"]) == ("failed", 1)
    assert "Treadle saw: 1 command run, 1 file changed in all, checks failed." in done.stderr
    assert laptop.run("wait", result["thread"]).returncode == 3
    again = laptop.run("check", result["thread"])
    assert (again.returncode, again.stderr.count("Check: test ! -e bad\n")) == (3, 1)


def test_progress_survives_a_dropped_connection_and_ctrl_c_stops(laptop, install, server, model):
    model.will([shell(WAIT)], [shell("sleep 600")])
    with Relay(int(server.url.rpartition(":")[2])) as relay:
        laptop.env["TREADLE_URL"] = relay.url
        run = laptop.start("run", "Go", "--json")
        eventually(lambda: "$ touch begun" in run.log.read_text(), 120)
        relay.drop()
        begun = eventually(lambda: list(install.home.glob("workspaces/*/work/begun")))[0]
        begun.with_name("go.log").touch()
        eventually(lambda: "$ sleep 600" in run.log.read_text())
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 1
    said = run.log.read_text()
    assert (said.count("Connected again"), said.count("$ touch begun")) == (1, 1)
    assert '"status": "cancelled"' in said


def test_a_task_starts_before_the_libraries_load_and_once_if_the_reply_is_lost(laptop, model):
    model.will([shell("sleep 600")])
    laptop.env["PYTHONUTF8"] = "1"  # So that the process starts from nothing.
    laptop.env["SSL_CERT_FILE"] = "/nowhere.pem"  # Over HTTP, neither request needs it.
    run = laptop.start("-c", LOSING_THE_REPLY, program="python")
    eventually(lambda: model.requests or run.poll() is not None, 120)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 1
    assert '"status": "cancelled"' in run.log.read_text()
    assert "Waiting for the server, to stop the task." in run.log.read_text()
    assert len(laptop.json("list")) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "-",
        "one two",
        "Go --help",
        "Go --repo",
        "Go --repo --json",
        "Go --thread 1234",
        "Go --include-changes",
        "Go --patch /nowhere/fix.patch",
        "Go --model a --model b",
        "https://git.example.test/org/shop/issues/7",
    ],
)
def test_only_the_usual_arguments_start_a_task_early(arguments):
    assert read_request(arguments.split()) is None


def test_neither_help_nor_a_client_imports_django(empty_install):
    install = empty_install
    install.env["PYTHONPROFILEIMPORTTIME"] = "1"
    helped = install.run("--help")
    assert "apply" in helped.stdout
    assert not any(name in helped.stderr for name in ("django", "pydantic", "httpx"))
    assert install.run("--version").stdout.startswith("treadle 0.")
    install.env |= {"TREADLE_URL": f"http://127.0.0.1:{free_port()}", "TREADLE_TOKEN": "x"}
    client = install.run("run", "--thread", "no id", "Go")
    assert "There is no task" in client.stderr
    assert "django" not in client.stderr
    assert not install.home.exists()


def test_the_shell_completes_commands(empty_install):
    install = empty_install
    words = {"COMP_WORDS": "treadle ap", "COMP_CWORD": "1"}
    install.env |= words | {"_TREADLE_COMPLETE": "complete_bash"}
    assert sorted(install.run().stdout.split()) == ["apply", "approve"]


def test_a_missing_file_of_authorities_is_named(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/nowhere.pem")
    monkeypatch.setattr(connection, "tls_context", connection.tls_context.__wrapped__)
    with pytest.raises(TreadleError, match="SSL_CERT_FILE must be a readable file"):
        connection.Connection("https://127.0.0.1", "x")


def test_a_wrong_server_is_named(monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", ())
    for url, token, words in [
        ("http://127.0.0.1:1", "", "TREADLE_TOKEN is not set"),
        ("", "x", "TREADLE_URL is not set"),
        ("treadle.example.test", "x", "must be like"),
        (f"http://127.0.0.1:{free_port()}", "a\nb", "Copy it again"),
        (f"http://127.0.0.1:{free_port()}", "x", "cannot be reached.*Check TREADLE_URL"),
    ]:
        monkeypatch.setenv("TREADLE_URL", url)
        monkeypatch.setenv("TREADLE_TOKEN", token)
        with pytest.raises(TreadleError, match=words):
            connect().tasks(archived=False)


def test_a_repository_is_known_however_its_address_is_spelled():
    spellings = [
        "https://git.example.test/Org/shop",
        "https://me:secret@GIT.example.test:8443/org/shop.git/",
        "git@git.example.test:org/shop.git",
        "git.example.test:/org/shop",
        "ssh://git@ssh.git.example.test:443/org/shop.git",
        "https://git.example.test/org/shop/tree/main",
    ]
    urls = [parse_address(each).url for each in spellings]
    same = partial(same_repository, port_may_be_missing=True)
    assert all(same(one, other) for one in urls for other in urls)
    assert not same("https://git.example.test/org/shop2", urls[0])
    assert not same("https://git.example.test:9443/org/shop", urls[1])


def test_a_checkout_tells_a_server_neither_its_password_nor_its_path(origin, monkeypatch):
    git(origin, "remote", "add", "a-fork", "git@git.example.test:me/shop.git")
    git(origin, "remote", "add", "origin", "https://me:secret@git.example.test/org/shop.git")
    monkeypatch.chdir(origin)
    assert addresses_for(None, is_this_host=False) == [
        "https://git.example.test/org/shop.git",
        "git@git.example.test:me/shop.git",
    ]


def test_a_pause_ends_a_script_and_asks_a_person_at_a_terminal(laptop, model):
    usage = {"input_tokens": 1000, "output_tokens": 10_000_000}
    model.will(*(Events(stream([shell(f"echo {n}")], usage)) for n in range(2)), [say("Done.")])
    paused = laptop.run("run", "Go")
    task = laptop.json("list")[0]
    assert (paused.returncode, task["status"], task["outcome"]) == (1, "waiting", "paused")
    assert "Paused. This turn has used 10,001,000 tokens" in paused.stderr
    assert "Continue with `treadle approve" in paused.stderr

    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "rb", 0) as screen, os.fdopen(terminal, "rb") as tty:
        os.write(keyboard, b"y\n")
        argv = [BIN / "treadle", "approve", task["thread"]]
        pipes = {"stdin": tty, "stderr": tty, "stdout": subprocess.PIPE}
        done = subprocess.run(argv, env=laptop.env, timeout=60, **pipes)
        shown = screen.read(4096).decode()
    assert (done.returncode, done.stdout) == (0, b"Done.\n")
    assert (shown.count("Continue? [y/N]"), shown.count("echo 1")) == (1, 1)


def test_hosts_are_allowed_for_the_repository(laptop, model):
    model.will([escalated("true", "*.a.test")], [say("One.")], [say("Two.")], [say("Three.")])
    task = json.loads(laptop.run("run", "--approvals", "on-request", "--json", "Go").stdout)
    assert laptop.run("approve", task["thread"], "--for-repository").stdout == "One.\n"
    assert laptop.run("allow", task["thread"], "*.b.test", "--for-repository").stdout == "Two.\n"
    laptop.run("run", "Another")
    assert "you can reach only: *.a.test, *.b.test." in str(model.requests[-1])
