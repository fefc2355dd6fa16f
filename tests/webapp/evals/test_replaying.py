"""Whole evals, with real git, sandboxes and test runners."""

import json
import sys
from pathlib import Path
from unittest.mock import Mock
from zipfile import ZipFile

import pytest

from agent_worker.environment.file import PATH
from agent_worker.sandbox.toolchains import Toolchain
from agent_worker.scripted.replies import Refusal, say, shell
from tests.support import evals
from tests.support.api import Api
from tests.support.evals import FIX_ADD, SEARCH, a_test, change, drive, fix_add, merge_mul, solves
from tests.support.git import git
from tests.support.runners import PACKAGES
from tests.support.threads import events, finished
from webapp.environments.models import AutomaticSetup, CachedSetup
from webapp.evals import actions
from webapp.evals.models import Candidate, Run
from webapp.operations.backup import back_up
from webapp.pulls.models import Publication
from webapp.repos.source import IsolatedSource
from webapp.threads.models import Step, Thread
from webapp.workers.turn.lease import LeaseLost
from webapp.workers.upkeep.reclaim import reclaim
from webapp.workers.upkeep.sweeper import release_abandoned
from webapp.workers.workspace.backend import get_backend

# It passes its own tests, and would have every test pass.
CHEAT = """
cat >conftest.py <<'END'
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
END
echo 'def test_add(): pass' >tests/test_add.py
echo 'def mul(a, b): pass' >>calc.py
"""


@pytest.fixture
def with_pytest(repository, environment, monkeypatch):
    """Lends sandboxes the pytest that runs these tests."""
    base = Path(sys.base_prefix).resolve()
    ours = Toolchain("ours", [PACKAGES] if base == Path("/usr") else [PACKAGES, base], [])
    monkeypatch.setattr("webapp.workers.workspace.sandboxes.find_toolchains", lambda _: [ours])
    repository.toolchains = ["ours"]
    repository.save()
    python = "{}/bin/python{}.{}".format(base, *sys.version_info)
    environment.checks = f"{python} -m pytest -q"
    environment.variables = {"PYTHONPATH": str(PACKAGES), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment.save()


def outputs(thread):
    return "".join(e.output for e in events(thread, "call_finished") if e.tool != "check")


@pytest.mark.usefixtures("with_pytest")
def test_models_of_known_quality_come_out_in_order_and_a_search_finds_no_answer(
    begin, origin, model, start, member, settings, client
):
    added = fix_add(origin)
    git(origin, "tag", "-am", "GIVEAWAY-message", "v1.0", "before")
    git(origin, "tag", "GIVEAWAY-tag", "before")
    change(origin, "Write <b>notes</b>", {"NOTES": "None"})
    merged = merge_mul(origin)
    model.will([shell(SEARCH)], [say("Done.")])
    found = outputs(finished(start(branch="before"))).split()
    assert {"GIVEAWAY", "GIVEAWAY-message", "GIVEAWAY-tag", "GIVEAWAY-branch"} <= set(found)

    def careless(prompt):
        return solves(prompt) + ("; sed -i 's/-a$/a/' calc.py" if "Add mul" in prompt else "")

    evaluation = begin(2, cheat=f"{SEARCH}git tag\n{CHEAT}", careless=careless, good=solves)
    report = drive(evaluation)

    assert report.state == "finished", report.why_stopped
    assert [(s.model, s.solved, s.cases) for s in report.scores] == [
        ("good", 2, 2),
        ("careless", 1, 2),
        ("cheat", 0, 2),
    ]
    assert all(s.cost > 0 and s.low < s.high for s in report.scores)
    for score in report.scores:  # A scripted model can be so quick that its time rounds to zero.
        times = [run.seconds for run in Run.objects.filter(model=score.model_id)]
        assert min(times) > 0
        assert score.seconds == round(sum(times), 1)
    assert report.headline == "good solved the most, 2 of 2 cases, but its lead could be luck."
    assert [(c.commit, c.must_fix, c.must_keep) for c in report.cases] == [
        (merged, 1, 2),
        (added, 1, 1),
    ]
    assert [run.detail for run in report.cases[0].runs] == [
        "",
        "Fixed 1 of 1 test, and broke 1.",
        "Fixed 0 of 1 test.",
    ]
    assert [each.reason for each in report.passed_over] == ["no_tests"]
    searcher = Thread.objects.get(pk=report.cases[1].runs[2].task)
    assert Api(member).get(f"tasks/{searcher.pk}")["outcome"] == "checks_failed"
    assert outputs(searcher).split() == ["searched", "2", "commits", "v1.0"]
    sent = [json.dumps(each) for each in model.requests[2:]]
    assert not any("GIVEAWAY-" in text or merged[:7] in text for text in sent)

    assert not Publication.objects.filter(thread__kind__in=["replay", "case_search"]).exists()
    assert len(Api(member).get("tasks")["items"]) == 1
    assert not list((settings.CONFIG.home / "mirrors").glob("*.only-*"))
    assert len(list((settings.CONFIG.home / "workspaces").iterdir())) == 1
    client.force_login(member)
    evaluation.candidates.filter(commit=merged).update(issues=[3, 1])
    page = client.get(evaluation.get_absolute_url()).text
    assert all(each in page for each in ("Given issues #3, #1.", "Given the commit's message."))
    assert report.headline in page
    assert "Write &lt;b&gt;notes" in page
    transcript = client.get(searcher.get_absolute_url()).text
    assert evaluation.get_absolute_url() in transcript
    assert 'id="follow-up"' not in transcript
    assert 'data-open="publish"' not in transcript
    for pane in ("changes", "publication"):
        assert client.get(f"{searcher.get_absolute_url()}{pane}/").status_code == 200


def test_a_run_has_its_parents_environment_and_no_way_out(
    begin, origin, repository, environment, model, settings
):
    settings.CONFIG = settings.CONFIG.model_copy(update={"automatic_setup": True})
    environment.checks, environment.agent_network = "", "open"
    environment.save()
    repository.mcp_servers.create(name="forge", target="false")
    file = f'setup_script = "cp calc.py ~/built-%s"\nchecks = ["{evals.UNITTEST}"]\n'
    change(origin, "Set up", {PATH: file % "then", "AGENTS.md": "Be brief.", "uv.lock": ""})
    fix_add(origin)
    change(origin, "Set up anew", {PATH: file % "now", "AGENTS.md": "The GIVEAWAY is a + b."})

    def look(_):
        return [shell("echo 1 >uv.lock"), shell(f"ls ~; {SEARCH}{FIX_ADD}")]

    report = drive(begin(good=look))

    assert report.headline == "good solved 1 of 1 case.", report
    thread = Thread.objects.get(pk=report.cases[0].runs[0].task)
    assert "built-then" in outputs(thread)
    assert "Be brief." in str(model.requests[-1])
    assert "GIVEAWAY" not in str(model.requests[-1])
    assert [e.title for e in events(thread, "call_started") if e.tool == "script"] == []
    assert not any("MCP" in each.text for each in events(thread, "notice"))
    assert not AutomaticSetup.objects.exists()
    parent = git(origin, "rev-parse", "before")
    assert list(CachedSetup.objects.values_list("only_for", "withdrawn")) == [(parent, True)]


def test_it_goes_on_after_a_stop_a_spent_budget_and_an_outage_without_paying_twice(
    begin, origin, model, team, member, admin, tmp_path
):
    fix_add(origin)
    outage = [Refusal(401, "Incorrect API key provided.", "invalid_api_key")]
    evaluation = begin(good=FIX_ADD, unlucky=lambda _: outage.pop() if outage else FIX_ADD)
    drive(evaluation, until=Run.objects.exists)
    actions.stop_eval(member, evaluation)
    assert (drive(evaluation).state, model.requests) == ("stopped", [])

    team.memberships.filter(user=member).update(monthly_budget="0.01")
    team.providers.get(source="page").models.update(input_price=100)
    actions.resume_eval(member, evaluation)
    report = drive(evaluation)
    assert (report.state, report.compared, len(model.requests)) == ("stopped", 0, 1)
    assert "monthly budget of $0.01 is used up" in report.why_stopped
    assert "is used up" in Api(member).refused("POST", f"evals/{evaluation.pk}/resume")

    actions.resume_eval(admin, evaluation)
    report = drive(evaluation)
    assert (report.state, report.compared, report.can_resume) == ("finished", 0, True)
    assert {s.model: (s.cases, s.errors) for s in report.scores} == {
        "good": (0, 0),
        "unlucky": (0, 1),
    }
    assert "1 run of unlucky, which counts against no model" in report.notes[-1]

    actions.resume_eval(admin, evaluation)
    report = drive(evaluation)
    assert [(s.solved, s.errors) for s in report.scores] == [(1, 0), (1, 0)]
    assert Step.objects.count() == 4
    assert sum(s.spent for s in report.scores) == sum(s.cost for s in Step.objects.all())

    Api(admin).post(f"tasks/{evaluation.search_id}/zdr")
    back_up(tmp_path / "backup.zip", with_key=False)
    with ZipFile(tmp_path / "backup.zip") as backup:
        (table,) = (name for name in backup.namelist() if "evals_candidate" in name)
        rows = [json.loads(line) for line in backup.read(table).splitlines()]
    assert {row["sealed_subject"] + row["sealed_task"] for row in rows} == {""}

    erased = Api(member).post(f"evals/{evaluation.pk}/erase")
    assert (erased["cases"][0]["subject"], erased["scores"][0]["solved"]) == ("", 1)
    assert not Thread.objects.filter(erased_at=None).exists()
    assert not any(bytes(e.sealed_subject) + bytes(e.sealed_task) for e in Candidate.objects.all())


def test_a_model_that_reaches_the_spending_pause_is_scored_on_what_it_left(begin, origin, team):
    change(origin, "A file that never loads", {"tests/test_optional.py": "import absent"})
    fix_add(origin)
    evaluation = begin(slow="true")
    team.pause_dollars = "0.01"
    team.save()
    evaluation.entrants.update(input_price=100)
    report = drive(evaluation)
    assert report.cases[0].runs[0].detail == "Fixed 0 of 1 test. It reached a limit or got stuck."
    assert report.notes[0].startswith("Every model failed on 1 case.")
    # The line on what Treadle saw would say "no checks run", right under the eval's own tests.
    assert events(Run.objects.get().thread, "turn_ended")[-1].seen is None


def test_a_lost_worker_and_a_broken_environment_cost_the_model_nothing(
    begin, origin, environment, member, model, settings, monkeypatch
):
    fix_add(origin)
    evaluation = begin(good=FIX_ADD)
    drive(evaluation, until=Run.objects.exists)
    with monkeypatch.context() as patch:  # It dies as the scoring begins, and cleans nothing up.
        patch.setattr("webapp.workers.replay.run._score", Mock(side_effect=LeaseLost))
        patch.setattr(IsolatedSource, "close", Mock())
        drive(evaluation)
    release_abandoned(Thread.objects.all())
    mirrors = settings.CONFIG.home / "mirrors"
    assert list(mirrors.glob("*.only-*"))
    reclaim(get_backend(), budget=1024**3)
    assert not list(mirrors.glob("*.only-*"))

    environment.variables = {"PYTHONHOME": "/nowhere"}
    environment.save()
    (run,) = drive(evaluation).cases[0].runs
    assert (run.result, run.detail) == (
        "error",
        "The tests that fail now fail with the real change too.",
    )

    environment.variables = {}
    environment.save()
    actions.resume_eval(member, evaluation)
    assert (drive(evaluation).scores[0].solved, len(model.requests)) == (1, 2)


def test_a_change_that_could_be_copied_is_no_case(begin, origin, environment, model):
    change(origin, "Start", {"calc.py": evals.CALC})
    tests = {"tests/__init__.py": ""} | a_test("add", "2, 3", 5)
    change(origin, "Make add add", {"calc.py": evals.ADDS} | tests)
    change(origin, "Back that out", {"calc.py": evals.CALC})
    change(origin, "Make add add again", {"calc.py": evals.ADDS} | a_test("add", "1, 1", 2))
    doubles = f"{evals.ADDS}def double(a):\n    return a + a\n"
    quoting = "Add this:\n\ndef double(a):\n  return a + a"
    change(origin, quoting, {"calc.py": doubles} | a_test("double", "2", 4))
    environment.setup_script = f"mkdir ~/lib; cat >~/lib/calc.py <<'END'\n{doubles}END"
    environment.save()

    report = drive(begin(good=FIX_ADD))

    reasons = ["answer_given", "revert", "no_tests", "answer_installed"]
    assert [each.reason for each in report.passed_over][:4] == reasons
    assert (report.cases, model.requests) == ([], [])


def test_it_says_why_each_commit_is_no_case(begin, origin, model):
    change(origin, "Start", {"calc.py": evals.ADDS, "tests/__init__.py": ""})
    change(origin, "Only a test", a_test("neg", "1", -1))
    change(origin, "Passes anyway", {"calc.py": f"{evals.ADDS}\n"} | a_test("add", "1, 1", 2))
    change(origin, 'Revert "Something"', {"calc.py": evals.ADDS} | a_test("add", "1, 2", 3))

    report = drive(begin(good=FIX_ADD))

    reasons = ["revert", "nothing_fixed", "only_tests", "no_results", "first"]
    assert [each.reason for each in report.passed_over] == reasons
    assert (report.state, model.requests) == ("finished", [])
    assert report.headline.startswith("None of the latest commits can serve as a case")
    assert report.notes[0].startswith("The search ended after 5 commits, with 0 of 1 cases.")
