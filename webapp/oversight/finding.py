"""Lends the search index to the list of tasks, which gets ids and no text."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.dispatch import receiver

from webapp.oversight import index, words
from webapp.oversight.models import Entry
from webapp.threads import signals
from webapp.threads.models import Thread

MOST_MATCHES = 500


@receiver(signals.searched)
def find_threads(team_id: int, text: str, among: QuerySet[Thread], **_: Any) -> list[UUID]:
    if not (terms := words.wanted(text)):
        return []
    ids = index.matches(team_id, terms, among.filter(zdr=False), 2**62, MOST_MATCHES)
    return list(Entry.objects.filter(pk__in=ids).values_list("thread", flat=True))
