"""The command on a home, as processes of its own."""

import json
import re
import signal

import httpx
import pytest

from agent_worker.scripted.replies import Refusal, say, shell
from tests.support import ROOT, eventually, free_port
from tests.support.git import applied
from tests.support.install import first_admin_link

WAIT = "echo ran >> count; until [ -e go.log ]; do sleep 0.05; done"


@pytest.fixture
def cli(install, model):
    install.use_model(model)
    return install


def workspace_of(install):
    return eventually(lambda: list(install.home.glob("workspaces/*/work/count")))[0].parent


def task_of(run):
    return eventually(lambda: re.search(r"Task (\S+)", run.log.read_text()))[1]


def test_run_and_a_follow_up_work_on_an_empty_home(either_install, model, origin, tmp_path):
    cli = either_install
    cli.use_model(model)
    model.will([shell(r"echo 1 > a; printf '\0\377'")], [say("First\0 \x1b[2J[red]answer")])
    first = cli.run("run", "--repo", "remotes/shop", "Begin")
    assert (first.returncode, first.stdout) == (0, "First\\x00 \\x1b[2J[red]answer\n")
    assert "$ echo 1 > a" in first.stderr

    [listed] = cli.json("list")
    model.will([shell("echo 2 >> a")], [say("Second")])
    second = cli.json("run", "--thread", listed["thread"][:8], "More", "--patch", "out.patch")
    assert second == listed | {"answer": "Second", "usage": second["usage"]}
    assert second["usage"]["input_tokens"] > listed["usage"]["input_tokens"] > 0
    clone = applied(origin, (tmp_path / "out.patch").read_bytes(), tmp_path / "clone")
    assert (clone / "a").read_text() == "1\n2\n"


def test_a_failed_turn_exits_with_1_and_its_cause(cli, model, origin):
    model.will(Refusal(404, "No.", "model_not_found"))
    done = cli.run("run", "--repo", str(origin), "Go", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "failed")
    assert "TREADLE_MODEL" in done.stderr


@pytest.mark.parametrize("how", ["cancel", "ctrl-c"])
def test_a_run_can_be_stopped_with_its_work_kept(cli, model, origin, tmp_path, how):
    model.will([shell(WAIT)])
    run = cli.start("run", "--repo", str(origin), "Go", "--patch", "out.patch", "--json")
    workspace_of(cli)
    if how == "cancel":
        assert cli.run("cancel", task_of(run)).returncode == 0
    else:
        run.send_signal(signal.SIGINT)
    assert run.wait(60) == 1
    assert '"status": "cancelled"' in run.log.read_text()
    assert (tmp_path / "out.patch").read_text().endswith("+ran\n")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_wait_takes_up_a_killed_run_and_repeats_no_command(cli, model, origin, tmp_path, number):
    model.will([shell(WAIT)], [say("Recovered")])
    run = cli.start("run", "--repo", str(origin), "Go")
    workspace_of(cli)
    run.send_signal(number)
    run.wait(60)
    result = cli.json("wait", task_of(run), "--patch", "out.patch")
    assert result["answer"] == "Recovered"
    assert "in part" in model.outputs()[0]
    assert (tmp_path / "out.patch").read_text().endswith("@@\n+ran\n")


def test_a_run_that_holds_the_lock_hands_anothers_turn_over_between_steps(cli, model, origin):
    model.will([shell(WAIT)])
    holder = cli.start("run", "--repo", str(origin), "First")
    first = workspace_of(cli)
    model.will([shell(WAIT.replace("count", "other"))], [say("One")], [say("Two")])
    guest = cli.start("run", "--repo", str(origin), "Second")
    second = eventually(lambda: list(cli.home.glob("workspaces/*/work/other")))[0].parent
    (first / "go.log").touch()
    eventually(lambda: "\nOne\n" in holder.log.read_text())
    (second / "go.log").touch()
    assert holder.wait(60) == guest.wait(60) == 0
    assert model.outputs()[0].startswith("Exit code: 0")


def test_up_keeps_its_home_to_itself(empty_install):
    install = empty_install
    server = install.up()
    assert server.url.startswith("http://127.0.0.1:")
    assert "already running" in install.run("up", "--port", "0").stderr
    for name in ("", "secret_key", "treadle.sqlite3", "workspaces"):
        assert (install.home / name).stat().st_mode & 0o077 == 0
    server.terminate()
    assert server.wait(30) == 0


def test_up_ends_on_a_sigterm_that_lands_in_a_finalizer_as_it_starts(install):
    code = """
import signal, weakref
from webapp.cli.home import open_home
open_home()
from webapp.cli import server
server._greet = lambda _: weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)
server.serve("127.0.0.1", 0, workers=True)
"""
    process = install.start("-c", code, program="python")
    assert process.wait(60) == 0, process.log.read_text()


def test_manage_py_works_as_in_any_project(install):
    assert "no issues" in install.manage("check").stdout
    arguments = ["runserver", str(free_port()), "--noreload"]
    server = install.serving(install.start(ROOT / "manage.py", *arguments, program="python"))
    assert "Welcome" in httpx.get(first_admin_link(server), trust_env=False).text
    made = install.manage("createsuperuser", "--noinput", "--email", "second@example.test")
    assert made.returncode == 0, made.stderr


def test_doctor_passes_a_sound_install_and_names_each_remedy(cli, model):
    model.protocols = {"chat"}
    sound = cli.run("doctor")
    assert sound.returncode == 0, sound.stdout
    assert "A large cached setup is" in sound.stdout
    assert "answers as test-model" in sound.stdout
    assert "called a tool over Chat Completions" in sound.stdout
    cli.env["DATABASE_URL"] = f"postgres://127.0.0.1:{free_port()}/x"
    cli.env["REDIS_URL"] = f"redis://127.0.0.1:{free_port()}"
    broken = cli.run("doctor")
    assert broken.returncode == 1
    assert "Check DATABASE_URL" in broken.stdout
    assert "Check REDIS_URL" in broken.stdout


def test_a_wrong_setting_is_named(empty_install):
    install = empty_install
    install.env["TREADLE_CONCURRENCY"] = "many"
    done = install.run("list")
    assert done.stderr.startswith("TREADLE_CONCURRENCY is not valid")


def test_a_waiting_task_is_answered_from_the_terminal(cli, model, origin):
    model.will([shell("touch one")], [say("Done.")])
    asked = cli.run("run", "--repo", str(origin), "--approvals", "untrusted", "Go", "--json")
    task = json.loads(asked.stdout)
    assert (asked.returncode, task["status"]) == (1, "waiting")
    assert "Needs approval:\ntouch one" in asked.stderr
    assert cli.json("deny", task["thread"], "Leave it")["answer"] == "Done."
    assert model.outputs()[-1].endswith("They said: Leave it")


def test_allowing_a_host_continues_the_task(cli, model, origin):
    model.will([say("It is blocked.")], [say("Fetched.")])
    task = cli.json("run", "--repo", str(origin), "Go")["thread"]
    assert cli.run("allow", task, "*.a.test", "--for-repository").stdout == "Fetched.\n"
    assert model.texts("user")[-1] == "You can reach *.a.test now. Carry on."
