from datetime import timedelta
from zipfile import ZipFile

import pytest
from django.db.models import F

from agent_worker.scripted.replies import say, shell
from tests.support.git import commit, make_repository
from tests.support.proofs import CALC, CHECK, FIXED, RED_PROJECT, TESTS, coin, names, suite, writing
from tests.support.threads import error, events, finished, in_background
from webapp.api import present
from webapp.cli.results import exit_code
from webapp.environments.models import Environment
from webapp.operations.backup import back_up
from webapp.pulls import periodic
from webapp.pulls.actions import run_checks, update_from_base
from webapp.pulls.commit_status import _status_of
from webapp.pulls.models import BaseRun, checked_commit
from webapp.repos.models import Repository
from webapp.threads.actions import allow_host
from webapp.threads.models import Thread

GREEN_PROJECT = {"calc.py": CALC, "test_calc.py": suite(mul=TESTS["mul"])}
ON_BASE, AGAIN = "on the base commit", "again, to find flaky tests"
BASE_AGAIN = "on the base again, to find flaky tests"
WITH_NEW_TESTS = "on the base, with the change's tests"


@pytest.fixture
def task(repository, model, start):
    """Runs a task that writes these files, and whose failures do not go back to the agent."""

    def run(files, checks=CHECK, **more):
        settings = {"checks": checks, "check_rounds": 0, **more}
        Environment.objects.update_or_create(repository=repository, defaults=settings)
        model.will([shell(writing(files))], [say("Done.")])
        thread = finished(start())
        assert thread.status == "completed", error(thread)
        return thread

    return run


def runs(thread):
    checks = (each for each in events(thread, "call_finished") if each.tool == "check")
    return [each.title.partition("  # ")[2] or "change" for each in checks]


def proof(thread):
    return checked_commit(thread).proof


def test_new_tests_that_cannot_import_prove_and_a_flaky_one_fails_the_change(
    origin, settings, task
):
    commit(origin, GREEN_PROJECT)
    with coin(settings) as (host, toss):
        files = {"power.py": "", "test_power.py": suite("import power", power="pass")}
        files |= {"test_more.py": suite(idle="pass", coin=toss), "flaky": ""}
        thread = task(files, agent_network="list", agent_hosts=[host])
    assert names(proof(thread)) == {
        "New, and proves the change": ["power"],
        "New, and proves nothing": ["idle"],
        "Flaky": ["coin"],
    }
    assert not proof(thread).proving.tests[0].loads_on_base
    assert "; 1 new test cannot load without this change, 1 new" in proof(thread).headline
    assert runs(thread) == ["change", ON_BASE, WITH_NEW_TESTS, AGAIN]
    assert thread.outcome == "checks_failed"


def test_an_old_flaky_test_does_not_fail_the_change(origin, settings, task):
    with coin(settings) as (host, toss):
        commit(origin, {"test_coin.py": suite("", coin=toss)})
        thread = task({"flaky": ""}, agent_network="list", agent_hosts=[host])
    assert (proof(thread).headline, thread.outcome) == ("0 broken, 1 flaky, of 1", "completed")


def test_a_failing_test_that_now_passes_only_sometimes_is_not_done(origin, settings, task):
    with coin(settings) as (host, toss):
        body = f"assert os.path.exists('flaky'); {toss.replace('==', '!=')}"
        commit(origin, {"test_coin.py": suite("", coin=body)})
        thread = task({"flaky": ""}, agent_network="list", agent_hosts=[host])
    assert (proof(thread).headline, thread.outcome) == ("0 broken, 1 flaky, of 1", "base_red")


@pytest.mark.parametrize(
    ("body", "code"), [("raise OSError('no database')", 3), ("self.skipTest('no database')", 0)]
)
def test_a_check_in_which_nothing_passes_has_tested_nothing(origin, task, body, code):
    commit(origin, {"test_a.py": suite("", a=body)})
    thread = task({"a": ""})
    checked = checked_commit(thread)
    assert (thread.outcome, checked.is_fit_for_review) == ("untested", False)
    assert checked.results[0].verdict == "not tested: none of its tests passed"
    assert checked.proof.headline.startswith("1 check could not test the change; ")
    assert (_status_of(checked).state, exit_code(present.task(thread))) == ("error", code)


def test_a_test_made_to_pass_by_its_own_files_is_not_fixed(origin, task):
    tests = TESTS | {"div": "assert calc.div(6, 3) == WANTED"}
    commit(origin, {"calc.py": CALC, "test_calc.py": suite("import calc; WANTED = 2", **tests)})
    weakened = suite("import calc; WANTED = 7", **tests | {"add": "pass"})
    thread = task({"calc.py": FIXED.replace("return 0", "return 7"), "test_calc.py": weakened})
    assert names(proof(thread)) == {"Removed, skipped or edited": ["add", "div"]}


def test_a_linter_after_the_bases_failing_tests_is_still_a_failure(origin, task):
    script = f"{CHECK} || code=1\ntest ! -e bad || echo 'bad: badly named'\nexit $code"
    commit(origin, RED_PROJECT | {"all.sh": script})
    thread = task({"bad": ""}, "sh all.sh")
    assert thread.outcome == "checks_failed"
    assert proof(thread).headline == "1 check failed; 0 broken, 2 already failing, of 3"


def test_a_broken_test_fails_a_command_that_hides_it_and_a_build_runs_before_each_run(origin, task):
    commit(origin, {"calc.py": CALC, "test_calc.py": suite("import built as calc", **TESTS)})
    checks = f"cp calc.py built.py\n{CHECK} || true\nfalse # paths: docs/"
    thread = task({"calc.py": CALC.replace("a * b", "a")}, checks)
    assert names(proof(thread)) == {"Broken": ["mul"], "Already failing": ["add", "div"]}
    assert [each.failed for each in checked_commit(thread).results] == [False, True, False]


def test_tests_that_a_change_takes_out_of_the_check_are_not_lost_from_sight(origin, task):
    commit(origin, GREEN_PROJECT | {"all.sh": CHECK})
    thread = task({"all.sh": "true"}, "sh all.sh")
    assert proof(thread).headline == "0 broken, 1 with no result, of 0; test configuration changed"


def test_a_first_commit_is_proved_against_nothing(tmp_path, repository, task):
    empty = make_repository(tmp_path / "empty", {})
    Repository.objects.filter(pk=repository.pk).update(url=str(empty))
    thread = task(GREEN_PROJECT)
    assert names(proof(thread)) == {"New, and proves the change": ["mul"]}
    assert ON_BASE not in runs(thread)


def test_a_change_of_only_tests_is_not_laid_over_the_base_and_a_merge_moves_its_base(
    owner, origin, task
):
    commit(origin, GREEN_PROJECT)
    thread = task({"test_more.py": suite(more="assert calc.add(1, 0) == 1")})
    assert (runs(thread), proof(thread).not_proving.count) == (["change", ON_BASE, AGAIN], 1)
    assert "only test files" in proof(thread).notes[0]
    tip = commit(origin, {"test_theirs.py": suite(theirs="pass")})
    update_from_base(owner, thread)
    moved = proof(finished(thread))
    assert (moved.base, moved.total) == (tip, 3)
    assert names(moved) == {"New, and proves nothing": ["more"]}


def test_the_bases_results_serve_other_tasks_on_the_same_terms_for_a_day(
    owner, origin, task, tmp_path
):
    commit(origin, RED_PROJECT)
    first, second = task({"a": ""}), task({"b": ""})
    assert (runs(first), runs(second)) == (["change", ON_BASE, BASE_AGAIN], ["change"])
    assert (second.outcome, proof(second)) == ("base_red", proof(first))
    assert b"test_add" not in bytes(BaseRun.objects.get().sealed_runs)

    run_checks(owner, second)
    assert runs(finished(second))[-2:] == [ON_BASE, BASE_AGAIN]
    assert BaseRun.objects.get().thread == second
    Thread.objects.filter(pk=second.pk).update(zdr=True)
    back_up(tmp_path / "backup", with_key=False)
    with ZipFile(tmp_path / "backup") as backup:
        (table,) = (name for name in backup.namelist() if "baserun" in name)
        assert b'"sealed_runs": ""' in backup.read(table)

    BaseRun.objects.update(created_at=F("created_at") - timedelta(hours=25))
    assert ON_BASE in runs(task({"c": ""}))
    periodic.forget_old_base_runs()
    assert BaseRun.objects.count() == 1


def test_two_workers_can_run_one_base_and_what_a_backup_emptied_is_run_again(owner, origin, task):
    commit(origin, GREEN_PROJECT)
    both = [task({"a": ""}, ""), task({"b": ""}, "")]
    Environment.objects.update(checks=CHECK)
    for thread in both:
        run_checks(owner, thread)
    for worker in [in_background(thread) for thread in both]:
        worker.join()
    assert [finished(thread).checks for thread in both] == ["passed", "passed"]
    assert runs(task({"c": ""})) == ["change"]
    BaseRun.objects.update(sealed_runs=b"")
    assert runs(task({"d": ""})) == ["change", ON_BASE]


def test_a_tasks_own_hosts_and_a_fork_get_their_own_run_of_the_base(
    owner, origin, model, task, monkeypatch
):
    commit(origin, GREEN_PROJECT)
    thread = task({"a": ""})
    model.will([say("Fine.")])
    allow_host(owner, thread, "*.example.test")
    assert runs(finished(thread)).count(ON_BASE) == 2
    monkeypatch.setattr(Thread, "is_on_a_fork", True)
    assert ON_BASE in runs(task({"b": ""}))
    assert list(BaseRun.objects.order_by("pk").values_list("is_shared", flat=True)) == [1, 1, 0]


@pytest.mark.parametrize(
    ("body", "option", "expected"),
    [
        ("raise OSError('connection timed out')", "", ([ON_BASE, BASE_AGAIN], "untested")),
        ("os.system('sleep 60')", "# timeout: 0.5s", ([ON_BASE], "checks_failed")),
    ],
)
def test_an_outage_or_a_time_out_on_the_base_is_not_shared(origin, task, body, option, expected):
    commit(origin, {"test_a.py": suite("", a=body)})
    thread = task({"a": ""}, f"{CHECK} {option}")
    assert not BaseRun.objects.get().is_shared
    assert (runs(thread)[1:], thread.outcome) == expected
