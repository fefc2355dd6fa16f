"""Frees this host's disk of what can be made again: workspaces, setups and mirrors."""

import logging
import re
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from agent_worker.sandbox.backend import Backend
from webapp.environments.models import CachedSetup
from webapp.repos.models import Repository
from webapp.threads.models import ACTIVE, Status, Thread, of_repositories
from webapp.threads.sandboxes import State, owned
from webapp.workers.headroom import disk_shortage
from webapp.workers.workspace.backend import get_backend
from webapp.workers.workspace.names import thread_of, workspace_name

log = logging.getLogger(__name__)

LOOK_SECONDS = 10
EVERY_SECONDS = 600
WHEN_SHORT_SECONDS = 30
LONGEST_PACKING_SECONDS = 2 * 3600
LONGEST_IDLE = timedelta(days=14)
OUTDATED = datetime.min.replace(tzinfo=UTC)


class Cached(NamedTuple):
    used_at: datetime
    size: int
    remove: Callable[[], bool]
    """Removes it unless it is in use, and says whether it did."""


def keep_reclaiming(until: threading.Event, *jobs: Callable[[], None]) -> None:
    """Reclaims space regularly. A file holds the last time, so that restarts do not reset it."""
    stamp = settings.CONFIG.home / "reclaimed"
    while not until.wait(LOOK_SECONDS):
        pause = WHEN_SHORT_SECONDS if disk_shortage() else EVERY_SECONDS
        if stamp.exists() and time.time() - stamp.stat().st_mtime < pause:
            continue
        with suppress(OSError):  # On a full disk there is all the more to do.
            stamp.touch()
        for job in (_reclaim_to_budget, *jobs):
            try:
                job()
            except Exception:
                log.exception("Disk space could not be reclaimed.")
            connection.close()


def _reclaim_to_budget() -> None:
    reclaim(get_backend(), int(settings.CONFIG.disk_budget_gb * 1024**3))


def reclaim(backend: Backend, budget: int) -> None:
    """Removes what is outdated or long idle, then the least recently used, down to the budget.

    It goes below the budget while turns wait for disk space.
    """
    kept = sorted([*_in_backend(backend), *_mirrors(backend)], key=lambda each: each.used_at)
    total, oldest = sum(each.size for each in kept), timezone.now() - LONGEST_IDLE
    for each in kept:
        if (total > budget or each.used_at < oldest or disk_shortage()) and each.remove():
            total -= each.size


def _in_backend(backend: Backend) -> Iterator[Cached]:
    """Lists what the database knows of. Other names may be another install's, on one engine."""
    # Workspaces first, since a setup stays while any is built on it.
    for name in sorted(backend.names(), key=lambda name: not name.startswith("task-")):
        if setup := CachedSetup.objects.filter(name=name).first():
            repository = setup.environment.repository_id
            used = _last_use(Thread.objects.filter(snapshot=name)) or setup.created_at
            remove = partial(_remove_setup, backend, repository, name)
            yield Cached(OUTDATED if setup.withdrawn else used, backend.size(name), remove)
        elif thread := thread_of(name):
            current = name == workspace_name(thread.pk, thread.workspace) and thread.has_agent
            used = thread.active_at if current else OUTDATED
            yield Cached(
                used, backend.size(name), partial(_remove_workspace, backend, thread, name)
            )


def _mirrors(backend: Backend) -> Iterator[Cached]:
    for folder in (settings.CONFIG.home / "mirrors").iterdir():
        if isolated := re.search(r"\.only-([0-9a-f-]{36})", folder.name):
            # It lasts for one claim, whose lease it is named after. A crash leaves it behind.
            if not Thread.objects.filter(lease=isolated[1]).exists():
                shutil.rmtree(folder, ignore_errors=True)
        elif exported := re.search(r"\.files-(\w+)$", folder.name):
            readers = Thread.objects.filter(references__commit=exported[1])
            remove = partial(_remove_unless_needed, backend, readers, readers, folder)
            yield Cached(_last_use(readers) or OUTDATED, _size(folder), remove)
        elif (number := folder.name.partition(".")[0]).isdigit():
            for packing in folder.glob("tmp*"):  # Left by a worker that died in `Mirror.pack`.
                with suppress(FileNotFoundError):
                    if time.time() - packing.stat().st_mtime > LONGEST_PACKING_SECONDS:
                        shutil.rmtree(packing)
            made = datetime.fromtimestamp(folder.stat().st_mtime, UTC)
            users = of_repositories(Repository.objects.filter(pk=int(number)))
            borrowers = Thread.objects.filter(repository=int(number))
            remove = partial(_remove_unless_needed, backend, users, borrowers, folder)
            yield Cached(max(made, _last_use(users) or made), _size(folder), remove)
        elif folder.name.startswith("removing-"):
            shutil.rmtree(folder, ignore_errors=True)


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*"))


def _last_use(threads: QuerySet[Thread]) -> datetime | None:
    last: datetime | None = threads.aggregate(last=Max("active_at"))["last"]
    return last


def _remove_workspace(backend: Backend, thread: Thread, name: str) -> bool:
    idle = Thread.objects.filter(pk=thread.pk).exclude(status__in=[*ACTIVE, Status.WAITING])
    with transaction.atomic():
        if not idle.select_for_update().first() or owned().filter(pk=thread.pk).exists():
            return False
        if name == workspace_name(thread.pk, thread.workspace):
            # Disowned first, so that a turn which begins now builds a new one. Unsaved work stays.
            saved = idle.filter(unsaved_calls=0, unsaved_edits=False)
            free = bool(saved.update(workspace=uuid.uuid4()))
        else:
            free = idle.filter(workspace=thread.workspace).exists()
    if free:
        backend.remove(name)
    return free


def _remove_setup(backend: Backend, repository: int, name: str) -> bool:
    # A turn that is being prepared may have chosen it, and not have said so yet.
    using = Q(status=Status.PREPARING) | Q(status__in=ACTIVE, snapshot=name)
    using |= Q(sandbox__state=State.OPENING) | Q(sandbox__state=State.OPEN, snapshot=name)
    free = not Thread.objects.filter(using, repository=repository).exists()
    free = free and not backend.is_built_on(name)
    if free:
        backend.remove(name)
    return free


def _remove_unless_needed(
    backend: Backend, users: QuerySet[Thread], borrowers: QuerySet[Thread], folder: Path
) -> bool:
    """Removes a folder, unless one of its users is at work or a borrower has a workspace here."""
    here = [each.pk for each in map(thread_of, backend.names()) if each]
    busy = users.filter(Q(status__in=ACTIVE) | Q(pk__in=owned().values("pk")))
    free = not (borrowers.filter(pk__in=here).exists() or busy.exists())
    if free:  # Out of the way at once, so that nobody finds half of it.
        shutil.rmtree(folder.rename(folder.with_name(f"removing-{uuid.uuid4()}")), True)
    return free
