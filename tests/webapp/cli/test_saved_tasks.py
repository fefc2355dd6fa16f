"""`treadle saved`, on the data directory and as a client."""

import json

import pytest
from typer.testing import CliRunner

from tests.support.api import Api
from webapp.cli import backend
from webapp.cli.commands.root import app
from webapp.cli.connection import Connection
from webapp.cli.local import Local
from webapp.cli.remote import Remote


@pytest.fixture(params=["local", "remote"])
def treadle(request, owner, provider, monkeypatch):
    if request.param == "remote":
        url = request.getfixturevalue("live_server").url
        made = Remote(Connection(url, Api(owner).secret))
    else:
        made = Local(owner)
    monkeypatch.setattr(backend, "connect", lambda: made)

    def run(*arguments, code=0, stdin=None):
        done = CliRunner().invoke(app, ["saved", *arguments], input=stdin, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.output

    return run


def test_a_saved_task_from_its_start_to_its_deletion(treadle, repository, origin):
    added = treadle("add", "--starter", "mend-flaky-tests", "--repo", str(origin), "--no-publish")
    assert "Schedule: At 03:00 on Monday, UTC" in added
    assert "five fields" in treadle("edit", "mend flaky tests", "--schedule", "often", code=1)
    edits = ("--name", "Flaky", "--prompt", "-", "--mode", "read-only", "--schedule", "never")
    treadle("edit", added[:8], *edits, stdin="Only look\n")
    assert "shop  Queued" in treadle("run", "flaky")
    assert "Skipped: An earlier run is still working" in treadle("run", "flaky")
    assert "Secret: whsec_" in treadle("webhook", "flaky")
    assert "Paused: owner paused it." in treadle("pause", "flaky")
    assert "Flaky  paused" in treadle("list")
    treadle("resume", "flaky")
    treadle("webhook", "flaky", "--off")

    shown = json.loads(treadle("show", "flaky", "--json"))
    assert (shown["prompt"], shown["rules"]["mode"]) == ("Only look", "read-only")
    assert (shown["publish"], shown["paused"], shown["webhook"]) == (False, "", None)
    assert [run["state"] for run in shown["runs"]] == ["skipped", "started"]
    treadle("delete", "flaky")
    assert "no saved task" in treadle("show", "flaky", code=1)
