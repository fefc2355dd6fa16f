"""Removes what a worker that died has left: containers, workspaces and stored files.

Each is listed before the database is asked, so nothing that a new claim makes is among them.
"""

import re
from contextlib import suppress
from datetime import timedelta

from django.core.files.storage import default_storage
from django.utils import timezone

from agent_worker.events import CallFinished, UserMessage
from agent_worker.sandbox.backend import Backend
from webapp.repos.bases import remove_unrecorded_packs
from webapp.threads.models import ACTIVE, CLAIMED, Checkpoint, Erased, Step, Thread
from webapp.threads.record import newest_first
from webapp.threads.sandboxes import owned
from webapp.workers.workspace.names import thread_id_of, thread_of, workspace_name

# A file is written before the row that names it.
LONGEST_UNNAMED = timedelta(hours=1)
RECENT = timedelta(days=3)
IDS_PER_QUERY = 500


def remove_orphaned_sandboxes(backend: Backend) -> None:
    backend.remove_unused_sandboxes(lambda name: _unclaimed(name) is not None)
    for name in _not_current(backend.names()):
        if (thread := _unclaimed(name)) and name != workspace_name(thread.pk, thread.workspace):
            backend.remove(name)
        elif backend.stores_in_home and name.startswith("task-") and not thread_of(name):
            # The database was restored to a time before its thread. On a container engine, the
            # workspace could instead belong to a copy of this install.
            backend.remove(name)


def _not_current(names: list[str]) -> set[str]:
    """Leaves out the workspaces that their threads name, in a few queries for however many."""
    ids, others = [*filter(None, map(thread_id_of, names))], set(names)
    for start in range(0, len(ids), IDS_PER_QUERY):
        rows = Thread.objects.filter(pk__in=ids[start : start + IDS_PER_QUERY])
        others -= {workspace_name(*row) for row in rows.values_list("pk", "workspace")}
    return others


def _unclaimed(name: str) -> Thread | None:
    """Returns the workspace's thread, unless a worker has its turn or keeps its sandbox."""
    thread = thread_of(name)
    if thread is None:
        return None
    # In one query, since a claim can make a kept sandbox and end between two.
    unused = Thread.objects.exclude(status__in=CLAIMED).exclude(pk__in=owned().values("pk"))
    return unused.filter(pk=thread.pk).first()


def remove_orphaned_files() -> None:
    """Removes stored files that no row refers to.

    It looks only at threads that the database knows, so that the wrong database destroys nothing.
    """
    recent = Thread.objects.filter(active_at__gt=timezone.now() - RECENT, erased_at=None)
    for pk in list(recent.exclude(status__in=ACTIVE).values_list("pk", flat=True)):
        with suppress(FileNotFoundError, Erased):
            _remove_unnamed(Thread.objects.get(pk=pk))
    remove_unrecorded_packs(timezone.now() - LONGEST_UNNAMED)


def _remove_unnamed(thread: Thread) -> None:
    stored = default_storage.listdir(thread.stored_path(""))[1]
    names = {name for name in stored if re.fullmatch("[0-9a-f]{32}", name)}
    for pair in Checkpoint.objects.filter(turn__thread=thread).values_list(
        "pack_file", "patch_file"
    ):
        names -= set(pair)
    names -= set(Step.objects.filter(turn__thread=thread).values_list("request_file", flat=True))
    thread.refresh_from_db()
    for event in newest_first(thread) if names else ():
        if isinstance(event, UserMessage | CallFinished):
            names -= set(event.images if isinstance(event, UserMessage) else [event.image])
    oldest = timezone.now() - LONGEST_UNNAMED
    for name in names:
        if default_storage.get_modified_time(thread.stored_path(name)) < oldest:
            thread.delete_file(name)
