"""Actions on all the attempts of a task: picking one, and stopping or retrying them together."""

from django.db import transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.events import Notice
from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.threads import races, record, signals
from webapp.threads.actions.guards import locked_for, refuse_if_passed_over
from webapp.threads.actions.steer import retry_turn, stop_turn
from webapp.threads.live import announce
from webapp.threads.models import Race, Thread


@transaction.atomic
def pick(user: User, attempt: Thread, *, by_treadle: bool = False, reason: str = "") -> None:
    """Makes one attempt the task, for good, and stops the others. Repeating it changes nothing.

    With `by_treadle`, `user` is the person on whose behalf Treadle picks.
    """
    attempt = locked_for(user, attempt)
    if not attempt.attempt:
        raise TreadleError("This task has only one attempt, so there is nothing to pick.")
    if not attempt.unpicked:
        return
    refuse_if_passed_over(attempt)
    threads, race = record.lock_task(attempt), races.lock(attempt)
    race.picked, race.picked_at = attempt.attempt, timezone.now()
    race.picked_by = None if by_treadle else user
    race.comparing = False
    race.save()
    who = "Treadle" if by_treadle else user.display_name
    for each in threads:
        is_picked = each == attempt
        each.listed, each.unpicked, each.archived_at = is_picked, not is_picked, None
        each.active_at = race.picked_at
        which = "this attempt" if is_picked else f"attempt {race.picked}"
        notice = Notice(text=f"{who} picked {which}. {reason}".strip())
        record.add_events(each, [notice], "listed", "unpicked", "archived_at", "active_at")
        if each.under_way and not is_picked:
            stop_turn(user, each)
    audit(race.picked_by, attempt.team, "task.attempt_picked", attempt.pk, attempt=race.picked)
    announce.thread_changed(attempt, in_list=True)
    signals.picked.send(Race, race=race, thread=record.lock(attempt), user=user)


@transaction.atomic
def stop_task(user: User, thread: Thread) -> None:
    """Stops every attempt of the thread's task."""
    thread = locked_for(user, thread, isolated_too=True)
    threads = [each for each in record.lock_task(thread) if each.under_way]
    if threads or (thread.race and thread.race.comparing):
        races.mark_stopped(thread)
    for each in threads:
        stop_turn(user, each)


@transaction.atomic
def retry_task(user: User, thread: Thread) -> None:
    """Continues every failed or stopped attempt of the thread's task, or only the picked one."""
    for each in record.lock_task(locked_for(user, thread)):
        if each.listed or each.awaits_pick:
            retry_turn(user, each)
