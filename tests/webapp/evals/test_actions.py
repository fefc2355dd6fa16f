"""Who may start an eval and when its threads start. No sandbox runs here."""

import pytest
from django.core.exceptions import PermissionDenied

from agent_worker.errors import TreadleError
from tests.support.api import Api
from tests.support.evals import drive, queued, with_cases
from tests.support.pages import Page
from webapp.evals import actions
from webapp.evals.models import Eval
from webapp.evals.periodic import advance_evals
from webapp.evals.report import read_last
from webapp.evals.results import report_of
from webapp.threads import record
from webapp.threads.actions import stop_turn
from webapp.threads.models import Thread
from webapp.workers.turn.journal import DatabaseJournal
from webapp.workers.turn.lease import Lease


def now(evaluation):
    return report_of(Eval.objects.get(pk=evaluation.pk))


def test_the_number_of_cases_is_read_as_people_type_it():
    assert {read_last(each) for each in (10, " 10 ", "+10", "010", "10.0", "10 commits")} == {10}
    for typed in ("0", "-3", "101", "1,000", "ten", "2.5", "", "9" * 5000):
        with pytest.raises(TreadleError, match="from 1 to 100"):
            read_last(typed)


def test_an_eval_that_could_not_run_is_refused(
    member, viewer, outsider, team, repository, provider, environment
):
    api, path = Api(member), "evals"
    body = {"repository": repository.pk, "models": ["test-model"]}
    assert "403" in Api(viewer).refused("POST", path, **body)
    assert "no repository" in Api(outsider).refused("POST", path, **body)
    twice = ["test-model", provider.models.get(name="test-model").pk]
    assert "named twice" in api.refused("POST", path, **body | {"models": twice})
    assert "has no model 'x'" in api.refused("POST", path, **body | {"models": ["x"]})
    assert "last" in api.refused("POST", path, **body, last=0)
    for row, field, value, words in [
        (team, "zdr", True, "not approved"),
        (team, "monthly_budget", 0, "used up"),
        (environment, "checks", "", "has no checks"),
    ]:
        rows, before = type(row).objects.filter(pk=row.pk), getattr(row, field)
        rows.update(**{field: value})
        assert words in api.refused("POST", path, **body)
        rows.update(**{field: before})
    assert not Thread.objects.exists()

    provider.models.update(input_price=1, output_price=1)
    assert api.post("evals/estimate", **body, last=4)["limit"] == "120.00"
    started = api.post(path, **body)
    assert "one eval at a time" in api.refused("POST", path, **body)
    assert [each["id"] for each in Api(viewer).get(path)["items"]] == [started["id"]]
    assert Api(outsider).get(path)["items"] == []


def test_the_page_starts_only_what_it_has_shown_the_cost_of(
    client, member, repository, provider, environment
):
    client.force_login(member)
    typed = {"repository": repository.pk, "entrants": [m.pk for m in provider.models.all()]}
    first = client.post("/evals/new/", typed | {"last": "3"})
    assert "Up to 6 runs" in first.text
    shown = {"start": first.context["choice"]}
    assert "Up to 60 runs" in client.post("/evals/new/", typed | shown | {"last": "30"}).text
    assert "from 1 to 100" in client.post("/evals/new/", typed | shown | {"last": "x"}).text
    assert not Eval.objects.exists()

    page = client.post("/evals/new/", typed | shown | {"last": "3"}, follow=True)
    assert Page(page).team == str(repository.team_id)
    address, htmx = Eval.objects.get(wanted=3).get_absolute_url(), {"HX-Request": "true"}
    seen = {"seen": page.context["version"]}
    assert client.get(address, seen, headers=htmx).status_code == 204
    client.post(f"{address}stop/")
    assert "Resume" in client.get(address, seen, headers=htmx).text


def test_it_takes_two_places_at_most_and_the_teams_tasks_go_first(begin, start, owner, team):
    evaluation = begin(3, one="", two="")
    task = start()
    with_cases(evaluation, 3)
    assert queued() == []
    assert now(evaluation).progress.endswith("queued tasks go first.")
    stop_turn(owner, task)
    team.max_running = 2
    team.save()
    advance_evals()
    assert len(queued()) == 1
    team.max_running = 0
    team.save()
    advance_evals()
    assert len(queued()) == 2


def test_a_run_takes_no_orders_and_has_no_hosts(begin, member, viewer, environment):
    environment.agent_network = "open"
    environment.save()
    evaluation = with_cases(begin(one=""), 1)
    (thread,), api = queued(), Api(member)
    rules = DatabaseJournal(Lease.claim(str(thread.pk)), None).rules()
    assert (rules.rights.hosts, rules.policy, rules.web_search) == (set(), "never", False)
    record.end_turn(record.lock(thread), "cancelled")
    assert now(evaluation).why_stopped == "One of its runs was stopped."
    for order, body in {
        "messages": {"prompt": "Push it"},
        "grants": {"host": "example.test"},
        **{each: {} for each in ("fork", "publish", "retry", "check", "compact")},
    }.items():
        assert "belongs to an eval" in api.refused("POST", f"tasks/{thread.pk}/{order}", **body)
    with pytest.raises(PermissionDenied):
        actions.resume_eval(viewer, evaluation)


@pytest.mark.parametrize("gone", ["model", "repository", "payer", "cases"])
def test_it_stops_and_says_why_when_something_is_taken_away(begin, gone, member, admin, repository):
    evaluation = with_cases(begin(3, one=""), 3)
    if gone == "model":
        evaluation.entrants.update(retired=True)
    elif gone == "repository":
        Api(admin).send("DELETE", f"repositories/{repository.pk}")
    elif gone == "payer":
        member.memberships.all().delete()
    else:
        Api(admin).post(f"tasks/{evaluation.search_id}/erase")
    for thread in queued()[:1]:
        record.end_turn(thread, "failed")
    words = {"model": "no longer offered", "repository": "detached", "payer": "role"}
    assert words.get(gone, "erased") in now(evaluation).why_stopped
    assert queued() == []


def test_it_stops_once_a_model_keeps_failing(begin, member):
    evaluation = with_cases(begin(5, down=""), 5)
    while threads := queued():
        record.end_turn(threads[0], "failed", error="The provider is down.")
    report = now(evaluation)
    assert report.why_stopped == "3 runs of down in a row failed."
    assert report.cases[0].runs[0].detail == "The provider is down."

    actions.resume_eval(member, evaluation)
    while threads := queued():
        record.end_turn(threads[0], "failed")
    assert (now(evaluation).state, now(evaluation).scores[0].errors) == ("finished", 5)


def test_a_failed_search_stops_it_with_the_cause(begin, origin):
    evaluation = begin(one="")
    origin.rename(origin.with_name("moved"))
    report = drive(evaluation)
    assert report.why_stopped.startswith("The search for cases failed. ")
    assert report.can_resume


def test_a_clear_lead_is_called_real_and_only_shared_cases_count(begin):
    evaluation = with_cases(begin(8, good="", poor=""), 8)
    evaluation.runs().update(result="solved")
    poor = evaluation.runs().filter(model__name="poor")
    first, _, *others = poor.values_list("pk", flat=True)
    poor.filter(pk=first).update(result="error")
    poor.filter(pk__in=others).update(result="unsolved")
    report = now(evaluation)
    assert [(s.solved, s.cases) for s in report.scores] == [(7, 7), (1, 7)]
    assert report.headline.endswith("Luck is unlikely to explain that.")
    assert "3% of the time, so the difference is probably real" in report.comparisons[0].summary
    poor.filter(pk=others[0]).update(result="solved")
    assert "does not show that either is better" in now(evaluation).comparisons[0].summary


def test_an_eval_that_has_yet_to_start_can_be_read_and_erased(begin, start, admin, client):
    start()
    evaluation, api = begin(one=""), Api(admin)
    client.force_login(admin)
    for page in ("/tasks/{}/", "/review/tasks/{}/", "/review/", "/tasks/{}/options/"):
        assert client.get(page.format(evaluation.search_id)).status_code == 200
    assert api.get(f"tasks/{evaluation.search_id}")["title"].startswith("Eval: finding cases")
    assert api.post(f"evals/{evaluation.pk}/erase")["state"] == "stopped"
    assert "erased" in api.refused("POST", f"evals/{evaluation.pk}/resume")
