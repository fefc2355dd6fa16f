"""Puts a terminal's commands in the transcript, and tells the model of them."""

import json
from collections.abc import Sequence

from django.db import transaction

from agent_worker.events import TerminalCommand
from webapp.threads import record, sandboxes
from webapp.threads.models import Thread

MAX_UNREAD_NOTICES = 20
TOLD_CHARACTERS = 200
FURTHER = "A person has run further commands in a terminal in your sandbox."


def store(thread: Thread, commands: Sequence[TerminalCommand]) -> None:
    """Stores the events without the sandbox's lease, since the last ones come after its end."""
    with transaction.atomic():
        locked = record.lock(thread)
        if not locked.erased_at:
            record.add_events(locked, commands)
            _tell_model(locked, [each.title for each in commands if each.is_start])


def _tell_model(locked: Thread, titles: list[str]) -> None:
    unread = [locked.key.text(each.sealed_text) for each in locked.model_notices.all()]
    room = max(MAX_UNREAD_NOTICES - len(unread), 0)
    for title in titles[:room]:
        brief = title[:TOLD_CHARACTERS] + ("…" if title[TOLD_CHARACTERS:] else "")
        quoted = json.dumps(brief, ensure_ascii=False).replace("<", "\\u003c")
        sandboxes.tell_model(locked, f"A person ran this in a terminal in your sandbox: {quoted}")
    if titles[room:] and FURTHER not in unread:
        sandboxes.tell_model(locked, FURTHER)
