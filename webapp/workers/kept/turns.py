"""How a turn shares its thread with a kept sandbox."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error

from agent_worker.errors import TreadleError
from webapp.threads import sandboxes
from webapp.threads.models import Thread
from webapp.workers.kept.registry import registry
from webapp.workers.turn.lease import Lease, LeaseLost


@contextmanager
def holding_sandbox(lease: Lease) -> Iterator[None]:
    """Keeps the thread's sandbox from ending during a claim, which starts from its latest edits."""
    thread = lease.thread
    try:
        kept = registry.find(thread.pk)
        if kept and kept.lease.token != lease.sandbox_token:
            kept.abandon()  # This worker was frozen, and others may have worked on since.
        elif kept:
            with kept.lock:
                kept.is_claimed = True
                if kept.is_being_edited:
                    kept.try_to_save()
        if lease.sandbox_token:  # It may have saved since the thread was read.
            reload_saved(thread)
        yield
    except LeaseLost:
        if kept := registry.find(thread.pk):
            kept.abandon()
            with suppress(LeaseLost, Error), kept.writing() as locked:
                sandboxes.release_lost(locked)
        raise
    finally:
        if kept := registry.find(thread.pk):
            kept.is_claimed, kept.used_at = False, time.monotonic()


def end_sandbox(thread: Thread, reason: str) -> None:
    """Saves and ends the sandbox of a claimed thread, and brings `thread` up to date."""
    if kept := registry.find(thread.pk):
        kept.end(reason, in_claim=True)
        reload_saved(thread)


def end_before_merge(thread: Thread) -> None:
    """Gets people's edits into the checkpoint, since the files are rebuilt from its merge."""
    end_sandbox(thread, "The sandbox ended, as new commits were merged into the task's files.")
    if thread.unsaved_edits:
        raise TreadleError(
            "New commits were not merged, since that would lose edits which are not saved yet. "
            "Open the sandbox or send a follow-up, so that they are saved."
        )


def reload_saved(thread: Thread) -> None:
    """Reads what a kept sandbox's save changes."""
    thread.refresh_from_db(fields=["checkpoint", "unsaved_calls", "unsaved_edits"])
