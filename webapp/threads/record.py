"""A thread's events and the course of its turns. Writers hold the lock on the thread's row."""

from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from agent_worker import events
from agent_worker.events import TurnEnded
from agent_worker.masking import Masker
from webapp.accounts.models import User
from webapp.threads import announce
from webapp.threads.models import Event, Status, Thread


def lock(thread: Thread) -> Thread:
    """The thread as it is now, held until the transaction ends."""
    return Thread.objects.select_for_update().get(pk=thread.pk)


def masker_for(thread: Thread) -> Masker:
    """Knows every credential of the thread's team."""
    keys = thread.team.providers.values_list("api_key", flat=True)
    secrets = [("API key", key) for key in keys]
    for token, private_key in thread.team.repositories.values_list("token", "ssh_private_key"):
        secrets += [("access token", token), ("deploy key", private_key.strip())]
    return Masker(secrets)


def read_events(
    thread: Thread, after: int, limit: int | None = None
) -> list[tuple[int, events.Event]]:
    rows = thread.events.filter(number__gt=after).order_by("number")
    pairs = rows.values_list("number", "sealed_body")[:limit]
    return [(number, events.load(thread.key.open(body))) for number, body in pairs]


def add_events(thread: Thread, new: Sequence[events.Event], *changed: str) -> None:
    """Number and store events, and save the thread's `changed` fields in the same write."""
    Event.objects.bulk_create(
        Event(thread=thread, number=number, sealed_body=thread.key.seal(event.model_dump_json()))
        for number, event in enumerate(new, thread.last_event + 1)
    )
    thread.last_event += len(new)
    thread.save(update_fields=["last_event", *changed])
    announce.thread_changed(thread)


def set_status(thread: Thread, status: Status) -> None:
    """Any status but those of a claimed turn also ends the lease."""
    thread.status = status
    if status not in (Status.PREPARING, Status.RUNNING):
        thread.lease = thread.lease_expires = None
    thread.save()
    announce.thread_changed(thread, in_list=True)
    if status == Status.QUEUED:
        transaction.on_commit(lambda: announce.wake_worker(thread.pk))


def queue_turn(thread: Thread, user: User) -> None:
    thread.turn = thread.turns.create(started_by=user)
    thread.active_at = timezone.now()
    set_status(thread, Status.QUEUED)


def end_turn(thread: Thread, outcome: Status, *, answer: str = "", error: str = "") -> None:
    turn = thread.turn
    assert turn is not None
    turn.outcome, turn.ended_at = outcome, timezone.now()
    turn.sealed_answer, turn.sealed_error = thread.key.seal(answer), thread.key.seal(error)
    turn.save()
    seconds = (turn.ended_at - turn.created_at).total_seconds()
    add_events(thread, [TurnEnded(status=outcome, error=error, seconds=seconds)])
    # A message that came after the loop last looked gets a turn, unless a stop came later still.
    goes_on = outcome != Status.FAILED and thread.message_pending and thread.inbox.exists()
    thread.stop_requested = thread.message_pending = False
    if goes_on:
        queue_turn(thread, turn.started_by)
    else:
        set_status(thread, outcome)
