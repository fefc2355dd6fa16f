"""Frees this host's disk of what can be made again: workspaces, set-ups and mirrors."""

import logging
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db import connection
from django.db.models import Max, QuerySet
from django.utils import timezone

from agent_worker.sandbox.backend import Backend
from webapp.environments.models import CachedSetup
from webapp.threads.models import ACTIVE, Status, Thread
from webapp.workers.backend import get_backend
from webapp.workers.setup import workspace_name

log = logging.getLogger(__name__)

EVERY_SECONDS = 600
LONGEST_IDLE = timedelta(days=14)
OUTDATED = datetime.min.replace(tzinfo=UTC)


class Kept(NamedTuple):
    used_at: datetime
    size: int
    remove: Callable[[], bool]
    """Says whether it could: what is in use stays."""


def keep_reclaiming(until: threading.Event) -> None:
    while not until.wait(EVERY_SECONDS):
        try:
            reclaim(get_backend(), int(settings.CONFIG.disk_budget_gb * 1024**3))
        except Exception:
            log.exception("Disk space could not be reclaimed.")
        connection.close()


def reclaim(backend: Backend, budget: int) -> None:
    """Remove what is outdated or long idle, then the least recently used, down to the budget."""
    kept = sorted([*_in_backend(backend), *_mirrors()], key=lambda each: each.used_at)
    total, oldest = sum(each.size for each in kept), timezone.now() - LONGEST_IDLE
    for each in kept:
        if (total > budget or each.used_at < oldest) and each.remove():
            total -= each.size


def _in_backend(backend: Backend) -> Iterator[Kept]:
    """Names that the database does not know are left alone: an engine can serve several homes."""
    for name in backend.names():
        if setup := CachedSetup.objects.filter(name=name).first():
            repository = setup.environment.repository_id
            used = _last_use(Thread.objects.filter(snapshot=name)) or setup.created_at
            remove = partial(_if_idle, repository, partial(backend.remove, name))
            yield Kept(OUTDATED if setup.withdrawn else used, backend.size(name), remove)
        elif thread := _thread_of(name):
            current = name == workspace_name(thread.pk, thread.workspace) and not thread.is_trial
            used = thread.active_at if current else OUTDATED
            yield Kept(used, backend.size(name), partial(_remove_workspace, backend, thread, name))


def _mirrors() -> Iterator[Kept]:
    for folder in (settings.CONFIG.home / "mirrors").iterdir():
        if (number := folder.name.partition(".")[0]).isdigit():
            made = datetime.fromtimestamp(folder.stat().st_mtime, UTC)
            used = max(made, _last_use(Thread.objects.filter(repository=int(number))) or made)
            size = sum(path.lstat().st_size for path in folder.rglob("*"))
            yield Kept(used, size, partial(_if_idle, int(number), partial(_remove_folder, folder)))


def _thread_of(name: str) -> Thread | None:
    try:
        return Thread.objects.filter(pk=uuid.UUID(name.removeprefix("task-")[:36])).first()
    except ValueError:
        return None


def _last_use(threads: QuerySet[Thread]) -> datetime | None:
    last: datetime | None = threads.aggregate(last=Max("active_at"))["last"]
    return last


def _remove_workspace(backend: Backend, thread: Thread, name: str) -> bool:
    idle = Thread.objects.filter(pk=thread.pk).exclude(status__in=[*ACTIVE, Status.WAITING])
    if name == workspace_name(thread.pk, thread.workspace):
        # Disowned first, so that a turn which begins now builds a new one. Unsaved work stays.
        free = bool(idle.filter(unsaved_calls=0).update(workspace=uuid.uuid4()))
    else:
        free = idle.filter(workspace=thread.workspace).exists()
    if free:
        backend.remove(name)
    return free


def _if_idle(repository: int, remove: Callable[[], None]) -> bool:
    idle = not Thread.objects.filter(repository=repository, status__in=ACTIVE).exists()
    if idle:
        remove()
    return idle


def _remove_folder(folder: Path) -> None:
    """Out of the way at once, so that nobody finds half of it."""
    shutil.rmtree(folder.rename(folder.with_name(f"removing-{uuid.uuid4()}")), ignore_errors=True)
