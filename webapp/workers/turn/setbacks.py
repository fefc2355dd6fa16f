"""Counts the claims of a turn that were cut short, so that none is requeued for ever."""

from webapp.threads.models import Thread

MAX_CRASHES = 4
# More, since the turn is seldom to blame.
MAX_OUTAGES = 10
# A claim that got this far shows that the turn was not what ended those before it.
FORGIVING_STEPS = 20


def count_setback(locked: Thread, *, is_outage: bool) -> str:
    """Counts the claim that is ending. Returns an error if the turn is to fail for that."""
    turn = locked.turn
    assert turn is not None
    if turn.steps.filter(created_at__gte=locked.claimed_at).count() >= FORGIVING_STEPS:
        turn.crashes = turn.outages = 0
    if is_outage:
        turn.outages += 1
    else:
        turn.crashes += 1
    turn.save(update_fields=["crashes", "outages"])
    if turn.crashes >= MAX_CRASHES:
        return f"{turn.crashes} workers died on this turn; see their log. Retry recovers the work."
    if turn.outages >= MAX_OUTAGES:
        return (
            f"The database failed {turn.outages} times during this turn; see its log. "
            "Retry recovers the work."
        )
    return ""
