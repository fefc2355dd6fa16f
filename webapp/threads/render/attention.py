"""The note under a task's title that says why it is not done, and leads to its Publish tab."""

from typing import Literal, NamedTuple

from webapp.threads.models import Outcome, Thread, Verdict


class Attention(NamedTuple):
    level: Literal["warning", "error"]
    text: str
    link: str


_BY_OUTCOME: dict[str, Attention] = {
    Outcome.FINDINGS: Attention(
        "error", "A second model's review has blocking findings.", "See them"
    ),
    Outcome.UNREVIEWED: Attention(
        "warning", "A second model has not reviewed all of these changes.", "See why"
    ),
    Outcome.HELD: Attention("warning", "Publishing waits for a person's approval.", "See what for"),
    Outcome.CHECKS_FAILED: Attention(
        "error", "Treadle's checks fail on these changes.", "See their output"
    ),
    Outcome.UNTESTED: Attention("warning", "Treadle could not test these changes.", "See why"),
    Outcome.BASE_RED: Attention(
        "warning", "Tests fail, and the same ones fail without these changes.", "See which"
    ),
    Outcome.UNPUBLISHED: Attention("error", "The changes are not published.", "See why"),
    Outcome.CI_FAILED: Attention("error", "The pull request's CI failed.", "See its jobs"),
}


def attention_for(thread: Thread) -> Attention | None:
    if not thread.is_task:
        return None
    outcome = thread.outcome
    if outcome == Outcome.UNTESTED and thread.was_edited and thread.current_verdict == Verdict.NONE:
        text = "The files have been edited since the checks ran."
        return Attention("warning", text, "Check them")
    if outcome == Outcome.UNPUBLISHED and thread.was_edited:
        return Attention("warning", "The latest edits are not published.", "Publish them")
    return _BY_OUTCOME.get(outcome)
