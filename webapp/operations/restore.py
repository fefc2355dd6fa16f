"""Restores a backup into a data directory. Everything is checked before anything is changed."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID
from zipfile import BadZipFile, ZipFile

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models.functions import Now
from pydantic import ValidationError

from agent_worker.errors import TreadleError
from agent_worker.rules import Rules
from webapp import sealing
from webapp.accounts.actions.owner import UNCLAIMED_EMAIL
from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.lib.db.schema import create_tables
from webapp.operations import archive, keys, rows
from webapp.operations.stopped import clear_caches
from webapp.repos.models import Repository
from webapp.saved_tasks.pausing import pause_after_restore
from webapp.slack.models import Connection as SlackConnection
from webapp.threads import record
from webapp.threads.actions import erasing
from webapp.threads.models import CLAIMED, Cause, KeptSandbox, Thread, unfit_for_backup
from webapp.threads.retention import ledger
from webapp.webhooks.actions import give_up_after_restore


@dataclass
class Restored:
    manifest: archive.Manifest
    tasks: int
    erased: int


def restore(source: Path, *, replace: bool, key_file: Path | None) -> Restored:
    """Restores the backup. Nothing else may be running. After a crash, it can be run again."""
    with _open(source) as backup:
        manifest = _manifest(backup)
        secret = _secret_key(backup, manifest, key_file)
        has_data = _has_data()
        if has_data and not replace:
            raise TreadleError(
                f"{settings.CONFIG.home} and its database hold data already. "
                "Pass --replace to lose that, or restore into an empty data directory."
            )
        _remember_erasures()
        thread_keys = {UUID(row["id"]): row for row in _lines(backup, archive.THREAD_KEYS)}
        for pk in ledger.ever_erased():
            thread_keys.pop(pk, None)

        clear_caches()
        _empty_database()
        keys.adopt(secret, keep_old=has_data)
        _replace_files(backup, set(thread_keys))
        _load_tables(backup, manifest, thread_keys)
    call_command("migrate", verbosity=0)
    erased = _erase_keyless()
    # Another host may still have a workspace by that name, with later work in it.
    Thread.objects.update(workspace=None)
    KeptSandbox.objects.all().delete()
    Thread.objects.filter(status__in=CLAIMED).update(lease_expires=Now())
    give_up_after_restore()
    # What was asked for in Slack since the backup has been done once already.
    SlackConnection.objects.update(since=Now(), listener=None)
    pause_after_restore()
    audit(None, None, "backup.restored", made_at=manifest.made_at)
    return Restored(manifest, Thread.objects.filter(listed=True, erased_at=None).count(), erased)


def _open(source: Path) -> ZipFile:
    try:
        backup = ZipFile(source)
        if damaged := backup.testzip():
            raise BadZipFile(f"{damaged} fails its checksum")
    except (BadZipFile, zlib.error, EOFError) as error:
        raise TreadleError(f"{source} is not a backup, or is damaged: {error}.") from None
    return backup


def _manifest(backup: ZipFile) -> archive.Manifest:
    try:
        manifest = archive.Manifest.model_validate_json(backup.read(archive.MANIFEST))
    except (KeyError, ValidationError):
        raise TreadleError(f"{backup.filename} was not made by `treadle backup`.") from None
    if not set(manifest.migrations) <= MigrationExecutor(None).loader.graph.nodes.keys():
        raise TreadleError(f"The backup is from Treadle {manifest.version}. Upgrade to that first.")
    return manifest


def _secret_key(backup: ZipFile, manifest: archive.Manifest, key_file: Path | None) -> str:
    secret = settings.CONFIG.secret_key
    if key_file:
        secret = key_file.read_text(errors="replace").strip()
    elif archive.SECRET_KEY in backup.namelist():
        secret = backup.read(archive.SECRET_KEY).decode()
    if not sealing.derive(secret).opens(bytes.fromhex(manifest.key_check)):
        raise TreadleError(
            "The backup was made under another secret key. Give that key with --key-file, "
            "or in TREADLE_SECRET_KEY."
        )
    if keys.in_environment() and secret != settings.SECRET_KEY:
        raise TreadleError("TREADLE_SECRET_KEY is not the backup's key. Correct it, or unset it.")
    return secret


def _has_data() -> bool:
    """Says whether the home has data. One that was only started has none; a damaged one has."""
    try:
        if not connection.introspection.table_names():
            return False
        return Repository.objects.exists() or User.objects.exclude(email=UNCLAIMED_EMAIL).exists()
    except DatabaseError:
        return True


def _remember_erasures() -> None:
    """Records in storage the tasks that the database says must not be restored.

    Storage already lists finished erasures. The database, if it can be read, knows of more.
    """
    try:
        unfit = list(unfit_for_backup().values_list("pk", flat=True))
    except DatabaseError:
        return
    for pk in unfit:
        ledger.remember(pk)


def _empty_database() -> None:
    if connection.vendor == "sqlite":
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]
        path = Path(connection.settings_dict["NAME"])
        for suffix in ("-wal", "-shm", ""):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        path.touch(0o600)
        return
    with transaction.atomic(), connection.cursor() as cursor:
        for table in [*connection.introspection.django_table_names(), "django_migrations"]:
            cursor.execute(f"DROP TABLE IF EXISTS {connection.ops.quote_name(table)} CASCADE")
        cursor.execute("DROP FUNCTION IF EXISTS audit_refuse")


def _replace_files(backup: ZipFile, threads: set[UUID]) -> None:
    archive.delete_stored("threads/", "bases/", archive.FILE_NAMES)
    for entry in backup.namelist():
        name = entry.removeprefix(archive.STORAGE)
        owner = archive.owner_of(name)
        if name != entry and (owner is None or owner in threads):
            default_storage.delete(name)
            with backup.open(entry) as file:
                content = File(file)
                content.size = backup.getinfo(entry).file_size
                default_storage.save(name, content)
    if archive.KNOWN_HOSTS in backup.namelist():
        with backup.open(archive.KNOWN_HOSTS) as file:
            (settings.CONFIG.home / archive.KNOWN_HOSTS).write_bytes(file.read())


def _load_tables(
    backup: ZipFile, made: archive.Manifest, thread_keys: dict[UUID, rows.Row]
) -> None:
    """Loads the rows into the schema of the release that made the backup."""
    tables = rows.tables(create_tables(made.migrations))
    # Foreign keys are checked at the commit, so the order of the tables does not matter.
    with transaction.atomic(), connection.cursor() as cursor:
        for table in tables:
            if (entry := archive.table_entry(table._meta.db_table)) not in backup.namelist():
                continue  # Its app is newer than the backup.
            found = _lines(backup, entry)
            if table._meta.label == Thread._meta.label:
                found = (row | thread_keys.get(UUID(row["id"]), {}) for row in found)
            rows.insert_rows(table, found)
        for statement in connection.ops.sequence_reset_sql(no_style(), tables):
            cursor.execute(statement)


def _erase_keyless() -> int:
    """Erases the threads that were restored without a key, and returns the number of their tasks.

    It uses the ordinary erasure, which leaves a receipt. That needs a key, and any will do.
    """
    keyless = list(Thread.objects.filter(wrapped_key=b"", erased_at=None))
    for thread in keyless:
        with transaction.atomic():
            thread = record.lock(thread)
            thread.wrapped_key = sealing.new_wrapped_key()
            thread.rules = Rules()
            thread.events.all().delete()  # Or review would try to read them for the receipt.
            erasing.erase(thread, None, Cause.RESTORE)
    erasing.sweep_erased()
    return sum(each.listed for each in keyless)


def _lines(backup: ZipFile, entry: str) -> Iterator[rows.Row]:
    with backup.open(entry) as file:
        yield from map(json.loads, file)
