from decimal import Decimal

import pytest
from django.db import DatabaseError, IntegrityError, transaction

from webapp.accounts.models import Team
from webapp.lib.db.writes import insert, update
from webapp.oversight.models import Review
from webapp.threads.models import InboxMessage, Thread


def test_a_row_is_stored_as_save_stores_it(start, owner):
    fields = {"thread": start(), "author": owner, "sealed_text": b"\0%s", "images": ["é"]}
    ours, djangos = insert(InboxMessage(**fields)), InboxMessage.objects.create(**fields)
    one, other = (InboxMessage.objects.values().get(pk=each.pk) for each in (ours, djangos))
    assert one | {"id": djangos.pk} == other
    assert insert(Team(name="New")).created_at


def test_an_update_writes_the_named_fields_or_else_all(start):
    thread, other = start(), start()
    thread.branch, thread.cost, thread.flags, thread.turn = "next", Decimal("1.5"), ["a"], None
    stored = Thread.objects.values_list("branch", "cost", "flags", "turn")
    update(thread, "branch", "turn")
    assert stored.get(pk=thread.pk) == ("next", 0, [], None)
    update(thread)
    assert stored.get(pk=thread.pk) == ("next", Decimal("1.5"), ["a"], None)
    assert stored.get(pk=other.pk) == ("", 0, [], other.turn_id)
    with pytest.raises(DatabaseError, match="not stored"):
        update(Team(pk=999))


def test_a_taken_key_is_refused_unless_fields_are_named_for_it(start, team):
    thread = start()
    Review.objects.update(due=False, read_to=7)
    with pytest.raises(IntegrityError), transaction.atomic():
        insert(Review(thread=thread, team=team))
    insert(Review(thread=thread, team=team), or_update=["due"])
    assert Review.objects.values_list("due", "read_to").get() == (True, 7)
