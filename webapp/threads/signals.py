"""For the apps above this one. Each is sent with `thread`, inside the transaction that locks it."""

from django.dispatch import Signal

status_changed = Signal()
outcome_changed = Signal()
"""Sent where the outcome changes and the status does not.

`cause` is "edit" if someone has changed files by hand, "options" if the task's options, or None.
"""
attempts_ended = Signal()
"""Sent with `race` too, whenever an attempt's turn ends and leaves none under way.

It is not sent after a pick, or a stop of the whole task. Receivers must lock no other attempt.
"""
race_changed = Signal()
"""Sent with `race` alone, when the outcome of a task changes before its pick."""
picked = Signal()
"""Sent with `race` and `user` too. `thread` is the picked attempt, and all are locked."""
ranking_asked = Signal()
"""Sent with `race` alone. Its one receiver returns a `comments.Ranking`."""
publication_asked = Signal()
"""Its one receiver returns an `outcome.Published`."""
proof_asked = Signal()
"""Its one receiver returns the `Proof` of the thread's current files, or None."""
review_asked = Signal()
"""Its one receiver returns the `Outcome` that a code review gives the thread, or None."""
erased = Signal()
"""Its receivers delete what content they hold. The thread can still be read."""
zdr_turned_on = Signal()
"""Its receivers delete what they hold outside the thread's key, such as search entries."""
