"""Each database has its own SQL, so `oversight/test_postgres.py` runs these on PostgreSQL too."""

from decimal import Decimal
from uuid import uuid4

import pytest
from django.db import IntegrityError

from webapp.threads.models import Step
from webapp.workers.turn.lease import Lease
from webapp.workers.turn.writes import StepRow, Write, append


@pytest.fixture
def lease(start):
    return Lease.claim(start().pk)


@pytest.fixture
def reply(lease):
    ids = (lease.turn.pk, None, lease.thread.model_id)
    step = StepRow(*ids, 5, "", "", 0.5, False, Decimal("0.25"), 100, 60, 10, 7)
    items = [("answer", b"a\0"), ("", b"b"), ("", b"c")]
    return Write([b"one", b"two"], 3, 5, items, started=[6], step=step, context_tokens=107)


def stored(thread):
    thread.refresh_from_db()
    items = thread.items.order_by("position")
    return {
        "events": [(e.number, bytes(e.sealed_body)) for e in thread.events.order_by("number")],
        "items": [(i.window, i.position, i.tag, bytes(i.sealed_json), i.started) for i in items],
        "steps": list(Step.objects.values_list("window", "length", "cost", "output_tokens")),
        "sums": (thread.unsaved_calls, thread.cost, thread.input_tokens, thread.context_tokens),
    }


def test_a_reply_is_stored_with_its_started_call_and_a_later_call_is_started_alone(lease, reply):
    thread, last = lease.thread, lease.thread.last_event
    state = append(thread.pk, lease.token, reply._replace(if_rules=bytes(thread.sealed_rules)))
    assert (state.last_event, bool(state.has_messages)) == (last + 2, True)
    assert [item[-1] for item in stored(thread)["items"]] == [False, True, False]

    append(thread.pk, lease.token, Write([b"three"], 3, started=[7]))
    found = stored(thread)
    assert found["events"][-3:] == [(last + 1, b"one"), (last + 2, b"two"), (last + 3, b"three")]
    assert found["items"] == [
        (3, 5, "answer", b"a\0", False),
        (3, 6, "", b"b", True),
        (3, 7, "", b"c", True),
    ]
    assert found["steps"] == [(3, 5, Decimal("0.25"), 7)]
    assert found["sums"] == (2, Decimal("0.25"), 100, 107)
    assert abs(Step.objects.get().created_at - thread.claimed_at).total_seconds() < 600


def test_nothing_is_stored_without_the_lease_or_under_other_rules(lease, reply):
    thread = lease.thread
    before = stored(thread)
    assert append(thread.pk, uuid4(), reply) is None
    assert append(thread.pk, lease.token, reply._replace(if_rules=b"others")) is None
    lease.update(lease_expires=thread.claimed_at)
    assert append(thread.pk, lease.token, reply) is None
    assert stored(thread) == before


def test_a_write_that_is_repeated_changes_nothing(lease, reply):
    append(lease.thread.pk, lease.token, reply)
    before = stored(lease.thread)
    with pytest.raises(IntegrityError):
        append(lease.thread.pk, lease.token, reply)
    assert stored(lease.thread) == before


def test_started_calls_are_counted_until_a_write_says_that_they_are_saved(lease, reply):
    def unsaved_after(write):
        append(lease.thread.pk, lease.token, write)
        lease.thread.refresh_from_db()
        return lease.thread.unsaved_calls

    assert unsaved_after(reply) == unsaved_after(Write()) == 1
    assert unsaved_after(Write(are_calls_saved=True)) == 0
    assert unsaved_after(Write([], 3, started=[7])) == 1
