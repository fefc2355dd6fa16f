"""Turns changes of threads into news, in the transaction that makes them."""

from dataclasses import replace
from typing import Any

from django.dispatch import receiver

from webapp.accounts.models import User
from webapp.notifications.models import LastNews
from webapp.notifications.news import announced, news_of
from webapp.notifications.sending import notify, withdraw
from webapp.notifications.task_messages import TASK
from webapp.threads import signals
from webapp.threads.models import Race, Thread


@receiver([signals.status_changed, signals.outcome_changed])
def hear_thread(thread: Thread, cause: str | None = None, **_: Any) -> None:
    if thread.awaits_pick:
        assert thread.race
        hear_race(thread.race)
    else:
        _announce(thread, cause=cause)


@receiver(signals.race_changed)
def hear_race(race: Race, **_: Any) -> None:
    if listed := Thread.objects.filter(race=race, listed=True).first():
        _announce(listed)


@receiver(signals.picked)
def hear_pick(race: Race, thread: Thread, **_: Any) -> None:
    withdraw(TASK, thread.task_id)
    LastNews.objects.filter(pk=thread.task_id).delete()
    # Whoever picked an attempt that has ended has just seen how.
    _announce(thread, known_to=None if thread.under_way else race.picked_by_id)


@receiver(signals.erased)
def forget_task(thread: Thread, **_: Any) -> None:
    if thread.listed:
        withdraw(TASK, thread.task_id)


def _announce(thread: Thread, known_to: int | None = None, cause: str | None = None) -> None:
    if (news := news_of(thread)) is None:
        return
    last, is_first = LastNews.objects.get_or_create(pk=thread.task_id, defaults={"key": news.key})
    if is_first:
        if _is_inherited(thread):
            return
    elif last.key == news.key:
        return
    else:
        last.key = news.key
        last.save()
    if cause == "edit":
        # Nobody is told of their own typing. What is queued stays, and will give the new outcome.
        announced.send(Thread, news=replace(news, kind=None))
        return
    withdraw(TASK, thread.task_id)
    if cause == "options":  # No work has ended. Carrying out a plan begins with this, too.
        return
    if news.kind:
        for user in User.objects.filter(pk__in=thread.owner_ids - {known_to}):
            notify(user, thread.team, news.kind, TASK, thread.task_id)
    announced.send(Thread, news=news)


def _is_inherited(thread: Thread) -> bool:
    """Says whether a task's first news is old: copied into a fork, or kept by a compaction."""
    turn = thread.turn
    if turn is None or turn.ended_at is None:
        return False
    return turn.is_compaction or turn.last_event <= (thread.forked_at or 0)
