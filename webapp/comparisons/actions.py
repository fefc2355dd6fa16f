"""What a person can do with a comparison. Picking and stopping are actions on the task."""

from django.db import transaction

from agent_worker.errors import TreadleError
from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.comparisons import schemas
from webapp.comparisons.models import Comparison
from webapp.comparisons.overview import attempts_in, overview_of
from webapp.threads import races, record
from webapp.threads.actions import locked_for
from webapp.threads.models import Thread
from webapp.threads.read_audit import note_reading

ONE_ATTEMPT = "This task has only one attempt, so there is nothing to compare."


def read_comparison(user: User, thread: Thread) -> schemas.Comparison:
    """Returns the comparison of a task that the user can see, and records the reading."""
    thread.refuse_if_erased()
    if thread.race is None:
        raise TreadleError(ONE_ATTEMPT)
    attempts = attempts_in(thread.race)
    for each in attempts:
        note_reading(user, each)
    return overview_of(thread.race, attempts)


@transaction.atomic
def compare_again(user: User, thread: Thread) -> None:
    """Compares the attempts afresh, as after a stop or a failure. The pick is left to a person."""
    thread = locked_for(user, thread)
    if not thread.attempt:
        raise TreadleError(ONE_ATTEMPT)
    first, race = record.lock_task(thread)[0], races.lock(thread)
    if race.picked:
        raise TreadleError(f"Attempt {race.picked} is picked already, so nothing more is compared.")
    if race.under_way:
        raise TreadleError("The task is under way. It is compared when its attempts have ended.")
    afresh = {"thread": first, "last_turn": 0, "may_pick": False}
    Comparison.objects.update_or_create(race=race, defaults=afresh)
    race.stopped = False
    race.save(update_fields=["stopped"])
    races.refresh(thread)
    audit(user, thread.team, "task.compared", race.pk)
