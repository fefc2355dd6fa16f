import threading
from decimal import Decimal
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from django.db import OperationalError

from agent_worker.scripted.replies import Refusal
from tests.support import eventually
from tests.support.git import git
from tests.support.threads import finished
from webapp.accounts.models import AuditEntry, Role
from webapp.lib import rate_limit
from webapp.repos.actions import attach_repository
from webapp.saved_tasks import actions, periodic, starting
from webapp.saved_tasks.models import Run, SavedTask
from webapp.threads.actions import stop_turn
from webapp.threads.models import Thread


def end(run, status="completed", caveat=""):
    Thread.objects.filter(pk=run.thread_id).update(status=status, caveat=caveat)


def test_it_fires_once_after_downtime_and_not_again_when_the_clock_goes_back(at, save, member):
    saved = save(schedule="nightly", time_zone="Europe/Berlin")
    assert at("2031-01-02T01:59Z") == []
    (run,) = at("2031-01-09T09:00Z")
    assert (run.thread.title, run.thread.created_by, run.due_at.day) == ("Tidy", member, 2)
    assert AuditEntry.objects.get(action="saved_task.ran").actor == member
    end(run)
    assert at("2031-01-09T09:01Z") == []

    (run,) = at("2031-01-10T02:00Z")
    end(run)
    assert at("2031-01-10T01:30Z") == []
    actions.pause(member, saved)
    actions.resume(member, saved)
    actions.change(member, saved, {"schedule": "0 3 * * *"})
    assert at("2031-01-10T02:00:30Z") == []

    # A clock that was years ahead must not silence it, nor repeat the run that it made early.
    (early,) = at("2040-01-01T00:00Z")
    end(early)
    assert at("2031-01-10T12:00Z") == at("2031-01-11T02:00Z") == []
    assert [run.state for run in at("2031-01-12T02:00Z")] == ["started"]


def test_it_stays_due_while_the_databases_disk_is_full(at, save):
    save(schedule="nightly")
    full = OperationalError("could not extend file: No space left on device")
    with patch.object(starting, "start_thread", side_effect=full), pytest.raises(OperationalError):
        at("2031-01-02T09:00Z")
    assert [run.state for run in at("2031-01-02T09:01Z")] == ["started"]


def test_it_does_not_pile_up_behind_a_task_that_works_or_waits(at, save, member, client):
    saved = save(schedule="hourly")
    (first,) = at("2031-01-01T13:00Z")
    type(saved).objects.update(branch="trunk")  # The default branch, now by its name.
    reasons = [at("2031-01-01T14:00Z")[0].reason]
    for hour, state in ((15, ("waiting", "")), (16, ("completed", "held"))):
        end(first, *state)
        reasons.append(at(f"2031-01-01T{hour}:00Z")[0].reason)
    waiting = "An earlier run is still waiting (Needs approval)."
    assert reasons == ["An earlier run is still working (Queued).", waiting, waiting]
    assert actions.run_now(member, saved)[0].reason == waiting
    client.force_login(member)
    page = client.get(saved.get_absolute_url()).text
    assert waiting in page
    assert "Wed 1 Jan 2031, 17:00 UTC" in page

    end(first)
    assert at("2031-01-01T17:00Z")[0].thread
    assert Thread.objects.count() == 2


def test_a_crash_or_the_rate_limit_loses_no_run(
    at, save, repository, library, monkeypatch, settings
):
    save(schedule="nightly", repositories=[repository, library])
    start_thread = starting.start_thread

    def lose_the_database(user, where, *rest, **options):
        if where == repository:
            raise OperationalError("database is locked")
        return start_thread(user, where, *rest, **options)

    with monkeypatch.context() as patch:
        patch.setattr(starting, "start_thread", lose_the_database)
        with pytest.raises(OperationalError):
            at("2031-01-02T03:00Z")
    assert not Thread.objects.exists()

    save(schedule="1 3 * * *")
    monkeypatch.setattr(settings.CONFIG, "messages_per_minute", 2)
    # One minute that never ends.
    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(time=lambda: 0))
    assert [run.state for run in at("2031-01-02T03:01Z")] == ["started", "started"]
    monkeypatch.setattr(settings.CONFIG, "messages_per_minute", 3)
    assert [run.state for run in at("2031-01-02T03:02Z")] == ["started"]


def test_a_slow_forge_delays_only_the_schedules_that_ask_it(
    at, save, clock, repository, library, monkeypatch
):
    slow = save(schedule="hourly", only_if_red=True)
    save(schedule="1 * * * *", only_if_red=True, repositories=[library])
    save(schedule="2 * * * *")
    answers, asked, check = threading.Event(), [], starting.check_repository

    def hang(user, where):
        asked.append(where)
        assert where != repository or answers.wait(60)
        return check(user, where)

    monkeypatch.setattr(starting, "check_repository", hang)
    clock.set("2031-01-01T13:02Z")
    for _ in range(2):
        periodic.fire_schedules()
    eventually(lambda: Run.objects.count() == 2)
    assert not slow.runs.exists()
    answers.set()
    at("2031-01-01T13:02Z")
    assert (slow.runs.get().state, asked.count(repository)) == ("started", 1)


def test_three_failures_in_a_row_pause_it_and_say_so(at, save, told, model, member, admin, team):
    saved = save(schedule="nightly")
    for day, state in enumerate([("failed",), ("completed", "checks_failed"), ("completed",)], 2):
        end(*at(f"2031-01-0{day}T03:00Z"), *state)
    stop_turn(member, at("2031-01-05T03:00Z")[0].thread)
    model.will(Refusal(400, "No such model."))
    assert finished(at("2031-01-06T03:00Z")[0].thread).status == "failed"
    end(*at("2031-01-07T03:00Z"), "completed", "unpublished")
    assert told() == {}
    team.monthly_budget = Decimal(0)
    team.save()
    assert "monthly budget" in at("2031-01-08T03:00Z")[0].reason

    ((who, mail),) = told().items()
    assert who == "member"
    assert "A saved task is paused: Tidy" in mail
    assert "three times in a row" in mail
    assert at("2031-01-20T03:00Z") == []

    actions.resume(admin, saved)
    assert at("2031-01-20T04:00Z") == []
    assert at("2031-01-21T03:00Z")[0].user == admin
    assert SavedTask.objects.get().paused == ""


def test_a_failing_repository_is_paused_alone(at, save, told, repository, library):
    save(schedule="nightly", repositories=[repository, library])
    library.zdr = True  # No provider is approved for that.
    library.save()
    for day in (2, 3, 4):
        failed, started = at(f"2031-01-0{day}T03:00Z")
        assert "zero data retention" in failed.reason
        end(started)
    assert "Tidy" not in told()["member"]
    skipped, started = at("2031-01-05T03:00Z")
    assert (skipped.reason, started.state) == (starting.PAUSED_HERE, "started")


@pytest.mark.parametrize("loss", ["role", "team", "account", "repository", "reference"])
def test_it_pauses_when_its_owner_loses_access(at, save, told, member, repository, library, loss):
    save(schedule="nightly", references=[library])
    if loss == "role":
        member.memberships.update(role=Role.VIEWER)
    elif loss == "team":
        member.memberships.all().delete()
    elif loss == "account":
        member.change(is_active=False)
    else:
        limited = repository if loss == "repository" else library
        limited.limited = True
        limited.save()
    if loss == "role":
        periodic.check_owners()
        assert SavedTask.objects.get().paused

    assert at("2031-01-02T03:00Z") == []
    mail = told()
    assert "Its owner, member, may no longer start it" in mail.pop("owner")
    assert list(mail) == ([] if loss in ("team", "account") else ["member"])
    assert ("Tidy" in mail.get("member", "")) == (loss == "role")


def test_it_runs_as_whoever_last_changed_it(at, save, member, admin, clock):
    saved = save(schedule="nightly")
    assert actions.change(admin, saved, {"prompt": "Tidy up\r\n"}).owner == member
    clock.set("2031-01-02T03:00Z")
    actions.change(admin, saved, {"prompt": "Tidy more"})
    (run,) = at("2031-01-02T03:01Z")
    assert run.thread.turn.started_by == run.thread.created_by == admin
    end(run)
    (run,) = actions.run_now(member, SavedTask.objects.get())
    assert run.thread.created_by == member
    assert Run.objects.count() == 2


def test_a_run_that_reads_a_limited_repository_leaves_publishing_to_a_person(save, member, library):
    library.limited = True
    library.save()
    library.members.add(member)
    (run,) = actions.run_now(member, save(references=[library]))
    assert (run.thread.references.get().repository, Run.objects.get().publish) == (library, False)


def test_an_empty_repository_is_not_asked_while_the_time_is_claimed(
    at, save, owner, team, tmp_path
):
    git(tmp_path, "init", "-q", "--bare", "empty.git")
    empty = attach_repository(owner, team, str(tmp_path / "empty.git"))
    save(schedule="nightly", repositories=[empty])
    (tmp_path / "empty.git").rename(tmp_path / "away.git")
    (run,) = at("2031-01-09T09:00Z")
    assert run.thread.status == "queued"
