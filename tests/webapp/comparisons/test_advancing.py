"""A comparison meets stops, retries, picks, lost workers, erasure and backups."""

import json
import threading
from zipfile import ZipFile

import pytest
from django.db import connection

from agent_worker.workspace.git import GitError
from tests.support.api import Api
from tests.support.attempts import attempts_of
from tests.support.races import UNITTEST
from tests.support.threads import events, finished
from webapp.comparisons import advancing
from webapp.comparisons.models import Comparison
from webapp.comparisons.periodic import compare_attempts
from webapp.operations.backup import back_up
from webapp.threads import actions
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.zdr import turn_on_zdr
from webapp.threads.models import Race, Thread
from webapp.workers.claiming import run_turn
from webapp.workers.kinds import compare as kind
from webapp.workers.publishing.runner import CheckRunner
from webapp.workers.upkeep.sweeper import release_abandoned


def runner():
    return Thread.objects.get(kind="comparison")


def outcome():
    return Race.objects.get().outcome


def cross_runs():
    started = events(runner(), "call_started")
    return [each.title.partition("# ")[2] for each in started if UNITTEST in each.title]


@pytest.fixture
def before_run(monkeypatch):
    """Has something happen once, before the cross-run of this author's tests."""
    real, planned = kind._cross_run, {}

    def cross_run(context, author, target):
        planned.pop(author.attempt, lambda: None)()
        return real(context, author, target)

    monkeypatch.setattr(kind, "_cross_run", cross_run)
    return planned.__setitem__


def test_it_runs_once_outlasts_each_interruption_and_leaves_nothing_behind(
    race, compare, shown, owner, provider, before_run, monkeypatch, tmp_path
):
    checks = f"touch built\ntest -e built && {UNITTEST}"
    one, two, three = race("partial", "whole", "unpaid", checks=checks)
    for thread, hosts in ((one, ("a.test", "both.test")), (two, ("both.test", "b.test"))):
        thread.rules = thread.rules.model_copy(update={"hosts": hosts})
        thread.save(update_fields=["sealed_rules"])
    allowed = []
    monkeypatch.setattr(kind, "CheckRunner", lambda *a: allowed.append(a[-1]) or CheckRunner(*a))

    def look():
        compare_attempts()
        connection.close()

    workers = [threading.Thread(target=look) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for each in workers:
            step(each)
    assert runner().turns.count() == 1

    before_run(2, lambda: release_abandoned(Thread.objects.all()))
    run_turn(str(runner().pk))
    compare_attempts()
    assert shown(one).summary.endswith("1 of 2 runs are done.")
    finished(runner())
    compare_attempts()
    assert cross_runs() == [
        "attempt 1's tests on attempt 2",
        "attempt 2's tests on attempt 1",
        "attempt 2's tests on attempt 1, again",
    ]
    assert (shown(one).recommended, outcome()) == (2, "unpicked")
    assert {tuple(hosts) for hosts in allowed} == {("both.test",)}
    assert b"test_rounds" not in bytes(Comparison.objects.get().sealed_results)

    assert back_up(tmp_path / "whole.zip", with_key=False).tasks == 1

    api, again = Api(owner), f"tasks/{one.race_id}/compare"
    api.post(again)
    compare_attempts()
    assert "under way" in api.refused("POST", again)
    actions.stop_task(owner, one)
    compare_attempts()
    assert (runner().status, outcome()) == ("cancelled", "unpicked")
    assert shown(one).summary == "The task was stopped, so its attempts are not ranked."

    def fail():
        raise GitError("The disk is on fire.")

    before_run(1, fail)
    assert api.post(again)["state"] == "comparing"
    compare()
    failed = shown(one)
    assert (failed.state, failed.notes, outcome()) == ("ranked", [advancing.FAILED], "unpicked")
    assert [each.rank for each in failed.attempts] == [2, 1, 3]

    actions.retry_turn(owner, three, provider.models.create(name="idle"))
    assert (shown(one).state, shown(one).cross_runs) == ("waiting", [])
    finished(three)
    compare_attempts()
    assert shown(one).summary.endswith("0 of 2 runs are done.")

    def pick():
        actions.pick(owner, two)
        compare_attempts()
        assert runner().stop_requested

    before_run(1, pick)
    assert finished(runner()).status == "cancelled"
    assert shown(one).summary == "The pick came before the attempts were ranked."
    assert [each.outcome for each in attempts_of(one)] == ["completed", "completed", "unchanged"]
    assert "picked already" in api.refused("POST", again)

    provider.zdr_approved = True
    provider.save()
    turn_on_zdr(owner, two)
    made = back_up(tmp_path / "backup.zip", with_key=False)
    with ZipFile(tmp_path / "backup.zip") as backup:
        [name] = [each for each in backup.namelist() if "comparisons_comparison" in each]
        assert json.loads(backup.read(name))["sealed_results"] == ""
    assert (made.tasks, made.left_out) == (0, 1)

    erase_thread(owner, one)
    assert (bool(runner().erased_at), runner().events.count()) == (True, 0)
    assert not Comparison.objects.exists()
    assert Api(owner).refused("GET", f"tasks/{one.race_id}/comparison").startswith("410")


def test_a_fault_in_the_ranking_leaves_the_task_to_a_person(race, shown, monkeypatch):
    one, _ = race("unpaid", "unpaid too")
    monkeypatch.setattr(advancing, "evidence_of", lambda _: 1 / 0)
    compare_attempts()
    assert (shown(one).state, outcome()) == ("not_compared", "failed")


def test_a_task_with_one_attempt_has_nothing_to_compare(start, owner):
    refusal = Api(owner).refused("GET", f"tasks/{start().pk}/comparison")
    assert refusal.endswith("only one attempt, so there is nothing to compare.")
