"""Says what news a task's outcome is. Notifications and webhooks both start from here."""

from dataclasses import dataclass

from django.dispatch import Signal

from webapp.notifications.models import Kind
from webapp.pulls.models import publication_of
from webapp.threads.models import ACTIVE, Outcome, Question, Thread
from webapp.threads.results.outcome import last_request, unfinished_turn

announced = Signal()
"""Sent with `news`, once for each new outcome of a task, in the transaction that caused it."""

_ASKING = (Outcome.WAITING, Outcome.PAUSED)
_NEEDS_YOU = (*_ASKING, Outcome.HELD, Outcome.UNPICKED, Outcome.PLANNED)
_FALLS_SHORT = (Outcome.CHECKS_FAILED, Outcome.CI_FAILED, Outcome.UNPUBLISHED, Outcome.FINDINGS)


@dataclass(frozen=True)
class News:
    thread: Thread
    """The thread that stands for the task in lists."""
    outcome: Outcome
    kind: Kind | None
    """None if nobody needs to be told, as when a person has stopped or closed the task."""
    key: str
    """The same for the same news, also after a compaction, a check or another try to publish."""
    question: Question | None
    """The oldest open question of any attempt."""


def news_of(thread: Thread) -> News | None:
    """Returns how the task that a listed thread stands for has ended, or what it waits for.

    It is None while the task works, and for a thread that is no task of a person's.
    """
    if not (thread.listed and thread.has_agent) or thread.erased_at:
        return None
    outcome = thread.task_outcome
    if outcome.value in ACTIVE:
        return None
    attempts = list(thread.open_race.attempts.order_by("attempt")) if thread.open_race else [thread]
    question = None
    if outcome in _ASKING:
        asked = Question.objects.filter(thread__in=attempts, answered=False)
        question = asked.order_by("pk").first()
    if question:
        key = f"question {question.pk}"
    else:
        turns = (unfinished_turn(each) or last_request(each) for each in attempts)
        latest = max((turn.pk for turn in turns if turn), default=0)
        publication = publication_of(thread)
        key = f"{outcome} {latest} {publication.number or ''}"
        if outcome == Outcome.UNPUBLISHED and not publication.sealed_reason:
            key += " edited"  # So that it is news if publishing the edit then fails.
    return News(thread, outcome, _kind_of(thread, outcome, attempts), key, question)


def _kind_of(thread: Thread, outcome: Outcome, attempts: list[Thread]) -> Kind | None:
    if outcome in _ASKING:
        return Kind.NEEDS_YOU
    if outcome == Outcome.FAILED:
        return None if thread.archived_at else Kind.FAILED
    if outcome == Outcome.CANCELLED:
        at_a_limit = any(each.stopped_at_limit for each in attempts)
        return Kind.FAILED if at_a_limit and not thread.archived_at else None
    if thread.closed:
        return None
    if outcome in _NEEDS_YOU:
        return Kind.NEEDS_YOU
    # A review that finds faults has done its job.
    return Kind.FAILED if outcome in _FALLS_SHORT and not thread.is_review else Kind.READY
