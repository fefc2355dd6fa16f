"""Changes the secret key, and all that depends on it."""

import base64
import os
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import models, transaction

from agent_worker.errors import TreadleError
from agent_worker.lib.files import write_atomically
from webapp import sealing
from webapp.accounts.audit import audit
from webapp.config import stored_key
from webapp.operations import archive, rows
from webapp.oversight import scanning
from webapp.threads.actions import erasing
from webapp.threads.models import Thread


def in_environment() -> bool:
    return bool(os.environ.get("TREADLE_SECRET_KEY", "").strip())


def require_right_key() -> None:
    """Raises WrongKey if the secret key does not open a stored thread's key."""
    if wrapped := Thread.objects.filter(erased_at=None).values_list("wrapped_key").first():
        sealing.unwrap(wrapped[0])


def rotate() -> Path:
    """Rotates the secret key and returns its file. After a crash, a rerun finishes the job."""
    home, old = settings.CONFIG.home, sealing.instance_key()
    # On disk before anything is sealed with it.
    secret = stored_key(home / "secret_key.new")
    if secret == settings.SECRET_KEY:
        raise TreadleError(f"The key in {home}/secret_key.new is in use. Delete that file first.")
    _use(secret)
    with transaction.atomic():
        _reseal(old, sealing.instance_key())
        scanning.reindex()  # Its hashes are keyed.
        Session.objects.all().delete()
        audit(None, None, "key.rotated")
    archive.delete_stored(archive.FILE_NAMES)
    scanning.tidy_index()
    erasing.scrub_database()
    if in_environment():
        return home / "secret_key.new"
    return (home / "secret_key.new").replace(home / "secret_key")


def adopt(secret: str, *, keep_old: bool) -> None:
    """Makes a backup's key the home's. `keep_old` saves the previous one, for other backups."""
    if secret == settings.SECRET_KEY:
        return
    path = settings.CONFIG.home / "secret_key"
    if keep_old:
        write_atomically(path.with_suffix(".replaced"), path.read_text())
    write_atomically(path, secret)
    _use(secret)


def _use(secret: str) -> None:
    settings.SECRET_KEY = secret
    sealing.instance_key.cache_clear()


def _reseal(old: sealing.Key, new: sealing.Key) -> None:
    """Encrypts threads' keys and secret fields with the new key. Content stays as it is."""

    def again(sealed: bytes) -> bytes:
        return sealed if new.opens(sealed) else new.seal(old.open(sealed))

    for pk, wrapped in list(Thread.objects.filter(erased_at=None).values_list("pk", "wrapped_key")):
        Thread.objects.filter(pk=pk).update(wrapped_key=again(bytes(wrapped)))
    for table in rows.tables(apps):
        for field in (each for each in table._meta.fields if isinstance(each, rows.SECRET_FIELDS)):
            for pk, stored in list(table._base_manager.values_list("pk", rows.as_stored(field))):
                if stored:
                    text = base64.b64encode(again(base64.b64decode(stored))).decode()
                    as_it_is = models.Value(text, models.TextField())
                    table._base_manager.filter(pk=pk).update(**{field.attname: as_it_is})
