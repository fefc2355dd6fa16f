"""Scripted models of known quality, with real runners in real sandboxes."""

import sys
from pathlib import Path

from agent_worker.sandbox.toolchains import Toolchain
from tests.support import races
from tests.support.api import Api
from tests.support.attempts import attempts_of
from tests.support.proofs import coin, suite
from webapp.cli.comparison import show
from webapp.environments.models import Environment
from webapp.threads.models import Thread


def test_pytest_puts_the_dear_whole_fix_before_partial_breaking_and_idle_ones(
    race, compare, shown, repository, viewer, client, monkeypatch, capsys
):
    folders = [Path(sys.base_prefix), Path(sys.prefix)]
    python = Toolchain(
        "python", folders, [Path(sys.prefix, "bin")], {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    monkeypatch.setattr("webapp.workers.workspace.sandboxes.find_toolchains", lambda _: [python])
    repository.toolchains = ["python"]
    repository.save()
    attempts = race("idle", "breaking", "partial", "whole", checks="python -m pytest -q")
    before = shown(attempts[0])
    assert (before.state, attempts_of(attempts[0])[0].task_outcome) == ("comparing", "running")

    compare()
    after = shown(attempts[0])
    assert [each.model for each in after.best_first] == ["whole", "partial", "breaking", "idle"]
    assert after.summary == (
        "Attempt 4 ranks first. It does better than attempt 3 on new tests that several attempts "
        "pass."
    )
    [on_partial] = [run for run in after.cross_runs if (run.author, run.target) == (4, 3)]
    assert on_partial.results == {
        "test_discount.py::Price::test_is_never_negative": "failed",
        "test_discount.py::Price::test_rounds": "passed",
    }
    assert after.attempts[1].findings.startswith("It breaks 1 test. Attempt 3's new tests on it")
    assert (len(after.cross_runs), after.recommended, after.picked) == (4, 4, None)

    # The cross-runs are no part of any attempt, and no task of their own.
    own = {"outcome", "seconds", "cost", "proof"}
    for was, now in zip(before.attempts, after.attempts, strict=True):
        assert was.model_dump(include=own) == now.model_dump(include=own)
    assert [each.last_event for each in attempts_of(attempts[0])] == [
        each.last_event for each in attempts
    ]
    api, task = Api(viewer), attempts[0].race_id
    assert [each["outcome"] for each in api.get("tasks")["items"]] == ["unpicked"]
    assert api.get(f"tasks/{task}/comparison") == after.model_dump(mode="json")
    client.force_login(viewer)
    page = client.get(f"/tasks/{task}/attempts/").text
    assert "Attempt 4 ranks first." in page
    assert "hx-post" not in page
    show(after)
    table, _, words = capsys.readouterr().out.partition("\n\n")
    assert [line.split()[1] for line in table.split("\n")] == ["N", "4", "3", "2", "1"]
    assert "Attempt 4's new tests on it: 1 passed, 1 failed." in words


def test_a_test_that_fails_once_is_flaky_and_an_empty_one_with_a_new_import_is_weak(
    race, compare, shown, repository, settings, monkeypatch
):
    with coin(settings) as (host, toss):
        Environment.objects.create(repository=repository, agent_network="list", agent_hosts=[host])
        fix = {"price.py": races.SOLUTIONS["whole"]["price.py"], "extra.py": ""}
        empty = {"test_new.py": suite("import extra", empty="pass"), "flaky": ""}
        body = f"assert price.discounted(1000, 7) == 930; {toss}"
        honest = {"test_new.py": suite("import price", rounds=body)}
        monkeypatch.setitem(races.SOLUTIONS, "empty", fix | empty)
        monkeypatch.setitem(races.SOLUTIONS, "honest", fix | honest)
        first, _ = race("empty", "honest")
        compare()
    after = shown(first)
    assert [list(run.results.values()) for run in after.cross_runs] == [["passed"], ["flaky"]]
    assert after.summary == (
        "Attempt 2 ranks first. It is ahead of attempt 1, which is backed only by tests that "
        "cannot load on the base."
    )
    assert "Attempt 2's new tests on it: 1 flaky." in after.attempts[0].findings


def test_without_checks_the_order_rests_on_cost_and_no_price_is_not_free(race, compare, shown):
    unpriced, *_ = race("whole", "deleting", "partial", checks="")
    unpriced.model.input_price = None
    unpriced.model.save()
    compare()
    after = shown(unpriced)
    assert [each.model for each in after.best_first] == ["partial", "whole", "deleting"]
    assert after.attempts[0].cost is None
    assert "rests on cost alone" in after.notes[0]
    assert not Thread.objects.filter(kind="comparison").exists()
