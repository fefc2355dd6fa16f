from typing import Any

from django.db import transaction
from django.dispatch import receiver

from webapp.reviews.models import Review, latest_round, second_review_of
from webapp.reviews.report import state_of
from webapp.reviews.second import objection_to
from webapp.threads import record, signals
from webapp.threads.actions.erasing import erase
from webapp.threads.models import Cause, Outcome, Status, Thread, Verdict
from webapp.threads.results.outcome import refresh


@receiver(signals.review_asked)
def judge_review(thread: Thread, **_: Any) -> Outcome | None:
    """Returns the outcome of a review, or what a second model's review adds to a task's."""
    if not thread.is_review:
        return objection_to(thread)
    latest = latest_round(thread)
    assert latest is not None
    if not latest.finished_at:
        return Outcome.FAILED if state_of(latest) == "failed" else Outcome.CANCELLED
    if thread.findings.filter(blocks=True).exists():
        return Outcome.FINDINGS
    if not latest.is_whole:
        return Outcome.UNREVIEWED
    return Outcome.CHECKS_FAILED if latest.verdict == Verdict.FAILED else Outcome.COMPLETED


@receiver(signals.status_changed)
def begin_next_round(thread: Thread, **_: Any) -> None:
    """Queues a turn for a round that was added too late for the turn that has just ended."""
    if thread.is_review and thread.status in (Status.COMPLETED, Status.FAILED) and thread.turn:
        latest = latest_round(thread)
        if latest and latest.turn_id is None and latest.created_at > thread.turn.created_at:
            record.queue_turn(thread, thread.turn.started_by)


@receiver(signals.status_changed)
def update_reviewed_task(thread: Thread, **_: Any) -> None:
    """Updates a task's outcome when someone has retried its second review on its own."""

    @transaction.atomic
    def update() -> None:
        if task := Thread.objects.filter(second_reviews__thread=thread).first():
            refresh(record.lock(task))

    if thread.is_review and not (thread.listed or thread.under_way):
        transaction.on_commit(update)  # Not now, as a task is always locked before its review.


@receiver(signals.erased)
def erase_review(thread: Thread, **_: Any) -> None:
    """Erases a review's content, and with a task the review that quotes its changes."""
    thread.findings.all().delete()
    thread.rounds.update(sealed_content=b"")
    Review.objects.filter(thread=thread).update(sealed_branch=b"")
    for each in Thread.objects.filter(code_review__task=thread, erased_at=None):
        if each.wrapped_key:  # A restore itself erases one with no key.
            erase(record.lock(each), None, Cause.CLOSED)


@receiver(signals.zdr_turned_on)
def extend_zdr(thread: Thread, **_: Any) -> None:
    if (found := second_review_of(thread)) and not found.zdr:
        review = record.lock(found)
        review.zdr = True
        review.save(update_fields=["zdr"])
        signals.zdr_turned_on.send(Thread, thread=review)
