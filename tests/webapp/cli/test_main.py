"""The commands that start no worker, in this process and on the tests' database."""

import json
import signal

import pytest
from typer.testing import CliRunner

from agent_worker.scripted.replies import say, shell
from tests.support.git import commit
from tests.support.model import API_KEY
from webapp.api import present
from webapp.api.bodies import Message
from webapp.cli import home
from webapp.cli.commands.root import app
from webapp.cli.local import Local
from webapp.config import Config
from webapp.threads.models import Thread


@pytest.fixture
def treadle(owner, monkeypatch, tmp_path):
    monkeypatch.setattr(home, "open_home", lambda **_: owner)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # Ctrl-C stays pytest's.
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, stdin=None: CliRunner().invoke(app, arguments, stdin)


@pytest.fixture
def refusal(treadle):
    def run(*arguments, **options):
        done = treadle(*arguments, "--json", **options)
        assert done.exit_code == 1
        return json.loads(done.stdout)["error"]

    return run


def test_bad_input_is_refused_before_any_task(refusal, provider, origin):
    run = ("run", "--repo", str(origin))
    for arguments, words in [
        (["run", "--repo", "gone", "Go"], "There is no folder"),
        ([*run, "--branch", "main", "Go"], "no branch named 'main'"),
        ([*run, " \n"], "empty"),
        ([*run, "--patch", "no/such/file", "Go"], "cannot be written"),
        ([*run, "--model", "other", "Go"], "It has: test-model, other-model"),
        (["wait", "abcdef"], "There is no task"),
    ]:
        assert words in refusal(*arguments)
    assert "is not text" in refusal(*run, stdin=b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\xff")
    assert not Thread.objects.exists()


def test_run_says_what_the_environment_lacks(refusal, origin, model, monkeypatch, settings):
    run = ("run", "--repo", str(origin), "--zdr", "Go")
    assert "Set TREADLE_MODEL" in refusal(*run)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("TREADLE_MODEL", "test-model")
    settings.CONFIG = Config()
    assert "TREADLE_PROVIDER_ZDR=1" in refusal(*run)
    assert refusal(*run, "--model", "tset-model").endswith("It has: test-model.")
    assert not model.requests


def test_a_follow_up_can_name_the_environment_s_model(
    owner, start, work, model, monkeypatch, settings
):
    model.will([say("Done.")])
    thread = work(start())
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    monkeypatch.setenv("TREADLE_MODEL", "claude-test")
    settings.CONFIG = Config()
    Local(owner).follow_up(present.task(thread), Message(prompt="More", model="claude-test"))
    assert Thread.objects.get().model.name == "claude-test"


def test_the_automatic_setup_is_steered_and_shown(treadle, refusal, origin, start, work, model):
    commit(origin, {".treadle/environment.toml": "checks = 'no-such-runner'"})
    here = ("--repo", str(origin))
    assert json.loads(treadle("environment", "on", *here, "--json").stdout)["state"] == "pending"
    model.will([say("Done.")])
    work(start("Why?"))
    shown = treadle("environment", *here).stdout
    assert "`no-such-runner` could not start: a program is missing." in shown
    assert "Change it there" in refusal("environment", "keep", *here)


def test_a_backup_names_the_folder_that_it_cannot_write_to(treadle, tmp_path, monkeypatch):
    monkeypatch.setattr(home, "load_django", lambda **_: None)
    assert f"{tmp_path}/gone is not a folder" in treadle("backup", "gone/treadle.zip").stderr


def test_an_answer_that_changed_nothing_says_so(treadle, start, work, model):
    model.will([say("I changed the port.")])
    waited = treadle("wait", str(work(start()).pk))
    assert (waited.exit_code, waited.stdout) == (0, "I changed the port.\n")
    assert "no commands run, no files changed, no checks run.\nNo changes." in waited.stderr
    assert "No changes" in treadle("list").stdout


def test_a_finished_task_is_awaited_listed_archived_and_put_back(treadle, start, work, model):
    model.will([shell("touch a")], [say("Done.")])
    task = str(work(start("Make [b]a[/b]")).pk)
    waited = treadle("wait", f"https://treadle.example.test/tasks/{task}/attempts/#e3", "--json")
    assert (waited.exit_code, json.loads(waited.stdout)["answer"]) == (0, "Done.")
    assert json.loads(treadle("list", "--json").stdout) == [json.loads(waited.stdout)]
    assert "not running" in treadle("cancel", task[:4]).stderr
    treadle("archive", task)
    assert "Make [b]a[/b]" in treadle("list", "--archived").stdout
    assert treadle("list").stdout == ""
    treadle("unarchive", task)
    assert task[:8] in treadle("list").stdout
