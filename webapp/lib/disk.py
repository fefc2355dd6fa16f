"""A full disk: noticed before it does harm, and with room kept for recording that."""

import errno
import logging
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.conf import settings
from django.db import Error, IntegrityError, OperationalError

from agent_worker.errors import DiskFull, TreadleError
from agent_worker.sandbox.protocol import SandboxError
from webapp.lib.db.connections import (
    MAX_WAIT_SECONDS,
    is_outage,
    release_connection,
    retry_on_outage,
)

log = logging.getLogger(__name__)

MIN_FREE_BYTES = 16 * 1024**2
RESERVE_BYTES = 4 * 1024**2
FOR_REQUESTS = "The server's disk is full. Tell an admin, and try again when there is room."
_WORDS = ("No space left on device", "Disk quota exceeded", "database or disk is full")
_OF_KERNEL = re.compile(r"keyring|keyctl|new namespace")


class KernelLimit(TreadleError):
    """Linux words these limits as a full disk. They too are the host's fault, not the task's."""

    def __init__(self, error: SandboxError) -> None:
        super().__init__(f"The host has reached its limit on keyrings or namespaces. {error}")


def has_room() -> bool:
    return _full_folder() is None


def require_room() -> None:
    if folder := _full_folder():
        raise DiskFull(str(folder))


def as_full_disk(error: Exception) -> DiskFull | KernelLimit | None:
    """Returns `DiskFull` if a full disk caused the error, which git and SQLite often do not say."""
    if isinstance(error, DiskFull | KernelLimit):
        return error
    if folder := _full_folder():
        return DiskFull(str(folder))
    numbered = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    # Not in what git or a provider says, which can be about their server's disk.
    is_ours = isinstance(error, OperationalError | SandboxError)
    said = is_ours and any(each in str(error) for each in _WORDS)
    if said and isinstance(error, SandboxError) and _OF_KERNEL.search(str(error)):
        return KernelLimit(error)
    if numbered or said:
        return DiskFull("the database") if isinstance(error, Error) else DiskFull()
    return None


def is_transient(error: Exception) -> bool:
    """Says whether an outage or a full disk caused the error, so the work should be tried again."""
    return is_outage(error) or as_full_disk(error) is not None


def retry_until_stored(write: Callable[[], None]) -> None:
    """Retries a write through an outage, and until the database's disk has room for it."""
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while True:
        try:
            return retry_on_outage(write)
        except Error as error:
            full = as_full_disk(error)
            if not full or isinstance(error, IntegrityError) or time.monotonic() > deadline:
                raise
            log.warning("%s", full)
        spend_reserve_if_full()
        release_connection()
        time.sleep(1)


def keep_reserve() -> None:
    """Keeps a spare file. Deleting it makes room to record a failure and to erase old tasks."""
    reserve = settings.CONFIG.home / "reserve"
    if not reserve.exists() and _free(reserve.parent) > MIN_FREE_BYTES + 2 * RESERVE_BYTES:
        with suppress(OSError):
            reserve.write_bytes(bytes(RESERVE_BYTES))


def spend_reserve_if_full() -> None:
    if _free(settings.CONFIG.home) < MIN_FREE_BYTES:
        (settings.CONFIG.home / "reserve").unlink(missing_ok=True)


def folders() -> list[Path]:
    """Lists those that turns write to. Each can be a disk of its own."""
    return _folders_in(settings.CONFIG.home)


@cache
def _folders_in(home: Path) -> list[Path]:
    return [home / name for name in ("", "workspaces", "mirrors", "tmp", "storage")]


def _full_folder() -> Path | None:
    return next((each for each in folders() if _free(each) < MIN_FREE_BYTES), None)


def _free(folder: Path) -> float:
    with suppress(FileNotFoundError):
        if (usage := shutil.disk_usage(folder)).total:  # Some network file systems count nothing.
            return usage.free
    return float("inf")
