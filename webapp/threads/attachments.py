"""Stores and finds the pictures and files that the agent has handed over."""

import hashlib
from collections.abc import Iterator

from django.utils.crypto import salted_hmac

from agent_worker.events import AgentMessage, Attachment
from webapp.sealing import WrongKey
from webapp.threads.models import Thread
from webapp.threads.record import newest_first
from webapp.threads.results.outcome import answer_of


def store(thread: Thread, data: bytes) -> str:
    """Seals a file, and returns its id. The same content gets the same id, and is stored once."""
    digest = hashlib.sha256(data).hexdigest()
    name = "attachment-" + salted_hmac(str(thread.pk), digest, algorithm="sha256").hexdigest()[:32]
    try:
        is_stored = thread.read_file(name) == data
    except (OSError, WrongKey):
        is_stored = False
    if not is_stored:
        thread.delete_file(name)  # A crash may have left a part of it.
        thread.write_file(data, name)
    return name


def messages_newest_first(thread: Thread) -> Iterator[AgentMessage]:
    return (each for each in newest_first(thread) if isinstance(each, AgentMessage))


def attachments_of(thread: Thread) -> Iterator[Attachment]:
    """Yields each stored attachment of every message, newest message first."""
    seen = set()
    for message in messages_newest_first(thread):
        for each in message.attachments:
            if each.id and (each.id, each.name) not in seen:
                seen.add((each.id, each.name))
                yield each


def of_answer(thread: Thread) -> list[Attachment]:
    answer = answer_of(thread)
    if not ("](" in answer or "]:" in answer):
        return []
    return next((each.attachments for each in messages_newest_first(thread)), [])
