"""Erasing a thread. One transaction destroys its key and content; what lies outside follows."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import OperationalError, connection, transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, User
from webapp.threads import races, record, signals
from webapp.threads.live import announce
from webapp.threads.models import Cause, Checkpoint, KeptSandbox, Status, Thread, require_thread
from webapp.threads.retention.ledger import remember
from webapp.threads.retention.policy import why_not_erase

log = logging.getLogger(__name__)

# Rewriting a larger file would keep every other writer waiting for too long.
MAX_VACUUM_BYTES = 64 * 1024**2


def erase_thread(user: User, thread: Thread) -> None:
    """Erases a thread's task at a person's request. Erasing it again changes nothing."""
    require_thread(user, thread, Role.MEMBER)
    if reason := why_not_erase(user, thread):
        raise TreadleError(reason)
    with transaction.atomic():
        erase_task(record.lock(thread), user, Cause.REQUEST)
    sweep_erased()


def erase_task(thread: Thread, user: User | None, cause: Cause) -> None:
    """Erases a locked thread, and every other attempt at its task."""
    for each in record.lock_task(thread):
        erase(each, user, cause)


def erase(thread: Thread, user: User | None, cause: Cause) -> None:
    """Erases a locked thread. The caller sweeps after the commit, or else a periodic job does."""
    if thread.erased_at:
        return
    races.mark_stopped(thread)
    if thread.under_way:  # This ends the lease, so that its worker can write no more.
        thread.message_pending = False
        record.end_turn(thread, Status.CANCELLED)
    signals.erased.send(Thread, thread=thread)

    thread.erased_at, thread.erased_by, thread.erased_for = timezone.now(), user, cause
    vars(thread).pop("key", None)
    thread.wrapped_key = thread.sealed_title = thread.sealed_rules = b""
    thread.sealed_environment = b""
    thread.checkpoint = thread.workspace = None
    emptied = ["wrapped_key", "sealed_title", "sealed_rules", "checkpoint", "workspace"]
    emptied.append("sealed_environment")
    thread.save(update_fields=["erased_at", "erased_by", "erased_for", *emptied])
    for rows in (thread.inbox, thread.questions, thread.events, thread.items, thread.windows):
        rows.all().delete()
    thread.model_notices.all().delete()
    KeptSandbox.objects.filter(pk=thread.pk).delete()  # Its owner then ends it unsaved.
    Checkpoint.objects.filter(turn__thread=thread).delete()
    thread.turns.update(sealed_answer=b"", sealed_error=b"", sealed_rules=b"")
    audit(user, thread.team, "task.erased", thread.pk, cause=cause.value)
    announce.thread_changed(thread, in_list=True)


@contextmanager
def one_of_many(thread_id: UUID) -> Iterator[None]:
    """Runs a transaction and logs its failure, so that one thread cannot block a whole policy."""
    try:
        with transaction.atomic():
            yield
    except Exception:
        log.exception("The retention policy could not be applied to thread %s.", thread_id)


def sweep_erased() -> None:
    """Finishes every erasure, even one that a crash cut short. Workers delete the workspaces."""
    done = []
    for thread in Thread.objects.filter(erased_at__isnull=False, swept=False):
        try:
            thread.delete_files()
            remember(thread.pk)
        except OSError as error:
            log.warning("Files of the erased thread %s remain: %s", thread.pk, error.strerror)
        else:
            done.append(thread.pk)
    if done and not connection.in_atomic_block and scrub_database():
        for pk in done:
            Thread.objects.filter(pk=pk).update(swept=True)


def scrub_database() -> bool:
    """Removes old copies of rows from SQLite's files. Returns False if it was too busy.

    `secure_delete` zeroes what is deleted, but not the earlier pages in the write-ahead log, nor
    always the place from which a row was moved.
    """
    if connection.vendor != "sqlite":
        return True
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            if cursor.fetchall()[0][0] <= MAX_VACUUM_BYTES:
                cursor.execute("VACUUM")
            # Writers wait while this waits for readers, so it gives up early.
            timeout = cursor.execute("PRAGMA busy_timeout").fetchone()[0]
            cursor.execute("PRAGMA busy_timeout = 2000")
            try:
                return not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {timeout:d}")
    except OperationalError as error:
        log.warning("The database's files are not yet rid of erased threads: %s", error)
        return False
