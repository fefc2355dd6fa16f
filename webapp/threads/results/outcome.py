"""How a task stands: the one place that decides whether it may be called done.

A status says only how the latest turn went. `Thread.outcome` is what every surface shows.
"""

from typing import Any, Literal, NamedTuple

from webapp.threads import signals
from webapp.threads.environment import task_environment
from webapp.threads.live import announce
from webapp.threads.models import PAUSE_KEY, Outcome, Status, Thread, Turn, Verdict
from webapp.threads.results.past import rules_after
from webapp.threads.results.plans import has_plan


class Published(NamedTuple):
    """What stands between a task's changes and a pull request that can be merged."""

    held: bool = False
    """They wait for a person's approval."""
    refused: bool = False
    """Publishing was asked for, and did not happen."""
    ci_failed: bool = False
    ever_pushed: bool = False
    lacks_edits: bool = False
    """The branch has been pushed, and the files have been edited since."""
    adds_nothing: bool = False
    """Its diff holds only what an earlier run of its saved task has published."""


def derive(thread: Thread) -> Outcome:
    """Derives the outcome of a thread whose status is `completed`. The most serious fact wins."""
    if turn := unfinished_turn(thread):
        return Outcome(turn.outcome)
    if has_unread_message(thread):
        return Outcome.CANCELLED
    reviews: list[Any] = signals.review_asked.send(Thread, thread=thread)
    reviewed: Outcome | None = reviews[0][1]
    return reviewed if thread.is_review and reviewed else _of_the_work(thread, reviewed)


def _of_the_work(thread: Thread, reviewed: Outcome | None) -> Outcome:
    answers: list[Any] = signals.publication_asked.send(Thread, thread=thread)
    published: Published = answers[0][1]
    if published.held:
        return Outcome.HELD
    if thread.checks == Verdict.FAILED:
        return Outcome.CHECKS_FAILED
    if published.refused or published.lacks_edits:
        return Outcome.UNPUBLISHED
    if published.ci_failed:
        return Outcome.CI_FAILED
    if reviewed and not published.adds_nothing:
        return reviewed
    if thread.rules.mode == "plan" and has_plan(thread):
        return Outcome.PLANNED
    if thread.unsaved_edits or any(each.kind != "dependencies" for each in thread.left_out):
        return Outcome.LEFT_OUT
    if _has_unchecked_edits(thread):
        return Outcome.UNTESTED
    if thread.current_verdict in (Verdict.UNTESTED, Verdict.BASE_RED):
        return Outcome(thread.current_verdict.value)
    has_diff = thread.checkpoint and thread.checkpoint.files and not published.adds_nothing
    has_changes = published.ever_pushed or has_diff
    return Outcome.UNCHANGED if not has_changes and _is_editing(thread) else Outcome.COMPLETED


def _has_unchecked_edits(thread: Thread) -> bool:
    """Says whether the files have changed since the last turn, and checks have yet to see them."""
    saved = thread.checkpoint
    is_new = saved and saved.files and saved.tree != thread.checked_tree and thread.was_edited
    return bool(is_new and task_environment(thread).checks)


def _is_editing(thread: Thread) -> bool:
    """Counts the latest request's mode too, so that choosing another mode finishes no task."""
    if not thread.has_agent:
        return False
    if thread.rules.mode == "workspace-write":
        return True
    request = last_request(thread)
    return request is not None and rules_after(thread, request).mode == "workspace-write"


def caveat_of(thread: Thread) -> str:
    """Returns the value for `Thread.caveat`."""
    if thread.status == Status.WAITING:
        pause = thread.questions.filter(answered=False, key__startswith=PAUSE_KEY)
        return Outcome.PAUSED if pause.exists() else ""
    if thread.status == Status.CANCELLED:  # Only a stop at a limit has a reason, and is news.
        return Outcome.CANCELLED if error_of(thread) else ""
    if thread.status != Status.COMPLETED or thread.turn_id is None:
        return ""
    outcome = derive(thread)
    return "" if outcome == Outcome.COMPLETED else outcome


def refresh(thread: Thread, cause: Literal["edit", "options"] | None = None) -> None:
    """Derives a locked thread's outcome again, after news between turns such as a CI result."""
    if not thread.erased_at and (caveat := caveat_of(thread)) != thread.caveat:
        thread.caveat = caveat
        thread.save(update_fields=["caveat"])
        signals.outcome_changed.send(Thread, thread=thread, cause=cause)
        announce.thread_changed(thread, in_list=True)


def status_after(thread: Thread) -> Status:
    """Returns the status once a turn has ended. A successful compaction leaves it as it was."""
    turn = thread.turn
    assert turn is not None
    if turn.outcome == Status.COMPLETED:
        turn = last_work(thread) or turn
    return Status(turn.outcome)


def last_request(thread: Thread) -> Turn | None:
    """Returns the agent's latest turn. Compacting, checking and publishing answer no request."""
    if thread.turn and thread.turn.is_request:
        return thread.turn
    return thread.turns.requests().last()


def last_work(thread: Thread) -> Turn | None:
    """Returns the latest turn that was not a compaction."""
    if thread.turn and not thread.turn.is_compaction:
        return thread.turn
    return thread.turns.without_compactions().last()


def unfinished_turn(thread: Thread) -> Turn | None:
    """Returns the failed or stopped turn that Retry and Continue resume."""
    turns = (thread.turn, last_work(thread), last_request(thread))
    ended_early = (Status.FAILED, Status.CANCELLED)
    return next((turn for turn in turns if turn and turn.outcome in ended_early), None)


def was_refused(thread: Thread) -> bool:
    """Says whether the task failed by refusing a follow-up, which left nothing to retry."""
    turn = unfinished_turn(thread) if thread.outcome == Outcome.FAILED else None
    return turn is not None and turn.uploads.filter(state="refused").exists()


def has_unread_message(thread: Thread) -> bool:
    """Says whether a message is in the inbox. Between turns, a stop has left it there."""
    return thread.inbox.filter(compact=False).exists()


def answer_of(thread: Thread) -> str:
    request = last_request(thread)
    return thread.key.text(request.sealed_answer) if request else ""


def error_of(thread: Thread) -> str:
    turn = None if thread.under_way else unfinished_turn(thread)
    return thread.key.text(turn.sealed_error) if turn else ""


def has_checks(thread: Thread) -> bool:
    """Says whether there are checks to run, or results to clear because the checks were removed."""
    has_results = thread.current_verdict != Verdict.NONE
    if has_results:
        return True
    environment = task_environment(thread)
    return bool(environment.checks or environment.definition.dev_server)
