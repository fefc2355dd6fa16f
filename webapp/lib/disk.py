"""A full disk: noticed before it does harm, and with room kept for recording that."""

import errno
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.conf import settings
from django.db import Error

from agent_worker.errors import TreadleError
from agent_worker.sandbox.protocol import SandboxError

MIN_FREE_BYTES = 16 * 1024**2
RESERVE_BYTES = 4 * 1024**2
_WORDS = ("No space left on device", "Disk quota exceeded", "database or disk is full")


class DiskFull(TreadleError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The disk is full: no space is left for {what}. Free some, then retry.")


def has_room() -> bool:
    return _full_folder() is None


def require_room() -> None:
    if folder := _full_folder():
        raise DiskFull(str(folder))


def as_full_disk(error: Exception) -> DiskFull | None:
    """Returns `DiskFull` if a full disk caused the error, which git and SQLite often do not say."""
    if isinstance(error, DiskFull):
        return error
    if folder := _full_folder():
        return DiskFull(str(folder))
    numbered = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    # Not in what git or a provider says, which can be about their server's disk.
    said = isinstance(error, Error | SandboxError) and any(each in str(error) for each in _WORDS)
    if numbered or said:
        return DiskFull("the database" if isinstance(error, Error) else "the task's files")
    return None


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
    return [home / name for name in ("", "workspaces", "tmp", "storage")]


def _full_folder() -> Path | None:
    return next((each for each in folders() if _free(each) < MIN_FREE_BYTES), None)


def _free(folder: Path) -> float:
    with suppress(FileNotFoundError):
        if (usage := shutil.disk_usage(folder)).total:  # Some network file systems count nothing.
            return usage.free
    return float("inf")
