"""Keeps a task with several attempts in step with its threads, until one is picked."""

from collections.abc import Sequence

from django.db import transaction

from webapp.threads import signals
from webapp.threads.live import announce
from webapp.threads.models import Outcome, Race, Status, Thread

_STATUS_ORDER = (
    Status.RUNNING,
    Status.PREPARING,
    Status.QUEUED,
    Status.WAITING,
    Status.COMPLETED,
    Status.FAILED,
    Status.CANCELLED,
)


def lock(thread: Thread) -> Race:
    assert thread.race_id
    return Race.objects.select_for_update(no_key=True).get(pk=thread.race_id)


def refresh(thread: Thread) -> None:
    """Derives the task's state again, after one of its threads has changed.

    The race's lock puts attempts that end together in a row, so that the last sees all the others.
    """
    race = lock(thread)
    if race.picked:
        return
    if not (race.stopped or any(each.under_way for each in _attempts(race))):
        signals.attempts_ended.send(Race, race=race, thread=thread)
    _save_state(race)
    thread.race = race


@transaction.atomic
def finish_comparing(race: Race) -> None:
    """Ends the wait that a receiver of `attempts_ended` began by setting `comparing`."""
    race = Race.objects.select_for_update(no_key=True).get(pk=race.pk)
    if race.comparing:
        race.comparing = False
        _save_state(race)


def mark_stopped(thread: Thread) -> None:
    """Keeps the end of a locked task's attempts from leading to a comparison or a pick."""
    if thread.race_id and not (race := lock(thread)).picked:
        race.stopped, race.comparing = True, False
        _save_state(race)


def _attempts(race: Race) -> list[Thread]:
    return list(race.attempts.only("race", "team", "turn", "status", "caveat").order_by("attempt"))


def _save_state(race: Race) -> None:
    attempts = _attempts(race)
    before = race.outcome
    race.status, race.outcome = _state_of(attempts, comparing=race.comparing)
    race.save(update_fields=["status", "outcome", "comparing", "stopped"])
    if race.outcome != before:
        signals.race_changed.send(Race, race=race)
    for each in attempts:
        announce.thread_changed(each, in_list=True)


def _state_of(attempts: Sequence[Thread], *, comparing: bool) -> tuple[Status, Outcome]:
    statuses = [Status.RUNNING] if comparing else [_status_of(each) for each in attempts]
    status = next(each for each in _STATUS_ORDER if each in statuses)
    if waiting := [each for each in attempts if each.status == Status.WAITING]:
        return status, waiting[0].outcome
    return status, Outcome.UNPICKED if status == Status.COMPLETED else Outcome(status)


def _status_of(attempt: Thread) -> Status:
    """Does not count a failed or stopped attempt as completed because its checks ran later."""
    has_no_answer = attempt.caveat in (Outcome.FAILED, Outcome.CANCELLED)
    return Status(attempt.caveat if has_no_answer else attempt.status)


@transaction.atomic
def agree_on_base(thread: Thread) -> None:
    """Gives an attempt the base commit that the first of them found, as the branch may move."""
    race = lock(thread)
    if race.base_commit is None:
        race.branch, race.base_commit = thread.branch, thread.base_commit
        race.save(update_fields=["branch", "base_commit"])
    thread.branch, thread.base_commit = race.branch, race.base_commit
    refresh(thread)  # A claim sends no signal, so the task may still read as queued.
