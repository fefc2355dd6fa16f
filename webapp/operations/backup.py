"""Makes a backup while tasks run.

The tables are read at one moment. The threads' keys are read last, so that a thread which is
erased or gets zero data retention meanwhile goes in without one, and can never be read.
"""

import os
import shutil
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from uuid import UUID
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from django.apps import apps
from django.conf import settings
from django.core.files.storage import default_storage
from django.db import connection, models
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.accounts.audit import audit
from webapp.operations import archive, rows
from webapp.operations.figures import BACKUP_MADE
from webapp.operations.keys import require_right_key
from webapp.sealing import instance_key
from webapp.threads.actions.zdr import spread_zdr
from webapp.threads.models import Checkpoint, Thread, unfit_for_backup

ATTEMPTS = 10
# These tables hold nothing but content. In the others, only the sealed columns are content.
_CONTENT = {
    "files.Upload",
    *(f"threads.{name}" for name in ("Event", "InboxMessage", "Item", "Question", "Window")),
    *(f"oversight.{name}" for name in ("Entry", "Flag", "Note")),
}


@dataclass
class Made:
    tasks: int
    left_out: int
    lost_files: list[str]


class _CheckpointReplaced(Exception):
    """A running turn has replaced the checkpoint that the snapshot names."""


def back_up(target: Path, *, with_key: bool) -> Made:
    if MigrationExecutor(connection).migration_plan(rows.newest_migrations()):
        raise TreadleError(
            "The database is empty, or from an older release. Back it up with the release that "
            "runs on it, and check TREADLE_HOME and DATABASE_URL."
        )
    if target.exists():
        raise TreadleError(f"{target} exists already. Choose another name.")
    require_right_key()
    spread_zdr()
    missing: set[str] = set()
    for _ in range(ATTEMPTS):
        # The draft is private, and gets its name only once it is complete.
        with tempfile.TemporaryDirectory(prefix=".treadle-", dir=target.parent) as folder:
            draft = Path(folder, "backup")
            draft.touch(0o600)
            try:
                with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as out:
                    made = _write(out, missing, with_key)
            except _CheckpointReplaced:
                continue
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.rename(target)
        audit(None, None, BACKUP_MADE, with_key=with_key)
        return made
    raise TreadleError("Running tasks kept replacing their checkpoints. Try at a quieter time.")


def _write(out: ZipFile, missing: set[str], with_key: bool) -> Made:
    manifest = archive.Manifest(
        version=version("treadle"),
        made_at=timezone.now(),
        migrations=rows.newest_migrations(),
        key_check=instance_key().seal("treadle").hex(),
    )
    with rows.snapshot():
        fit = set(Thread.objects.exclude(pk__in=unfit_for_backup()).values_list("pk", flat=True))
        tasks = set(Thread.objects.filter(listed=True, erased_at=None).values_list("pk", flat=True))
        needed = _copy_open_checkpoints(out, fit, missing)
        for table in rows.tables(apps):
            _copy_table(out, table, fit)
    copied = set(out.namelist())
    for name in archive.stored_files():
        owner = archive.owner_of(name)
        if archive.STORAGE + name not in copied and (owner is None or owner in fit):
            _copy_file(out, name)

    still_fit = Thread.objects.exclude(pk__in=unfit_for_backup()).values_list("pk", "wrapped_key")
    keys = {pk: key for pk, key in still_fit if pk in fit}
    lines = (rows.to_line({"id": pk, "wrapped_key": key}) for pk, key in keys.items())
    out.writestr(archive.THREAD_KEYS, b"".join(lines))
    if (known_hosts := settings.CONFIG.home / archive.KNOWN_HOSTS).exists():
        out.write(known_hosts, archive.KNOWN_HOSTS)
    if with_key:
        out.writestr(archive.SECRET_KEY, settings.SECRET_KEY)
    out.writestr(archive.MANIFEST, manifest.model_dump_json())

    copied = set(out.namelist())
    lost = [x for x in needed if archive.STORAGE + x not in copied and archive.owner_of(x) in keys]
    return Made(len(tasks & keys.keys()), len(tasks - keys.keys()), lost)


def _copy_open_checkpoints(out: ZipFile, fit: set[UUID], missing: set[str]) -> list[str]:
    """Copies the checkpoints of running turns, and returns the names of all checkpoint files.

    These go first, since only they can vanish. A file that is `missing` and is still named by the
    next snapshot was lost, not replaced.
    """
    needed, before = [], len(missing)
    found = Checkpoint.objects.values_list(
        "turn__thread", "turn__ended_at", "pack_file", "patch_file"
    )
    for thread, ended_at, *files in found:
        for name in (f"threads/{thread}/{each}" for each in files if thread in fit):
            needed.append(name)
            if ended_at is None and not _copy_file(out, name):
                missing.add(name)
    if len(missing) > before:
        raise _CheckpointReplaced
    return needed


def _copy_table(out: ZipFile, table: rows.Table, fit: set[UUID]) -> None:
    is_thread = table is Thread
    sealed = [each.attname for each in table._meta.fields if isinstance(each, models.BinaryField)]
    with out.open(archive.table_entry(table._meta.db_table), "w", force_zip64=True) as entry:
        for row in rows.read_rows(table):
            thread = row.get("id" if is_thread else "thread_id")
            if thread and thread not in fit:
                if table._meta.label in _CONTENT:
                    continue
                row |= dict.fromkeys(sealed, b"")
            entry.write(rows.to_line(row | {"wrapped_key": b""} if is_thread else row))


def _copy_file(out: ZipFile, name: str) -> bool:
    """Copies a stored file, uncompressed since it is sealed or a pack. False if it is missing."""
    try:
        file = default_storage.open(name)
    except FileNotFoundError:
        return False
    with file, out.open(ZipInfo(archive.STORAGE + name), "w", force_zip64=True) as entry:
        shutil.copyfileobj(file, entry)
    return True
