"""Helpers for the commands that need Treadle to be stopped."""

import logging
import shutil
from contextlib import suppress

from django.conf import settings
from django.db import DatabaseError, connection

from agent_worker.errors import TreadleError
from agent_worker.sandbox.backend import Backend
from agent_worker.sandbox.protocol import SandboxError
from webapp.operations.models import live_workers
from webapp.workers.workspace.backend import get_backend, home_backend

log = logging.getLogger(__name__)

_OTHERS = """
    SELECT DISTINCT application_name FROM pg_stat_activity
    WHERE datname = current_database() AND application_name LIKE 'treadle %'
    AND application_name <> current_setting('application_name')"""


def require_alone() -> None:
    """Raises if other hosts or Celery workers, which take no lock on the home, are running."""
    others = []
    if connection.vendor == "postgresql":
        if connection.is_behind_pooler:  # type: ignore[attr-defined]
            raise TreadleError(
                "DATABASE_URL leads through a connection pooler, which hides whether Treadle still "
                "runs elsewhere. Stop Treadle and the pooler, and give PostgreSQL's own address."
            )
        with connection.cursor() as cursor:
            cursor.execute(_OTHERS)
            others = [name for (name,) in cursor.fetchall()]
    elif settings.CONFIG.redis_url:
        with suppress(DatabaseError):
            others = [f"treadle {each.pid} {each.host}" for each in live_workers()]
    if others:
        raise TreadleError(f"The database is in use ({', '.join(others)}). Stop Treadle first.")


def clear_caches() -> None:
    """Deletes this host's workspaces and mirrors.

    Mirrors are named by a repository's id, which a restore can give to another repository.
    """
    config = settings.CONFIG
    remove_engine_workspaces()
    _empty(home_backend())
    shutil.rmtree(config.home / "mirrors")
    (config.home / "mirrors").mkdir(0o700)


def remove_engine_workspaces() -> None:
    """Removes the container engine's workspaces.

    Their label is derived from the secret key, so after a change of key nothing could find them.
    """
    backend = get_backend()
    if not backend.stores_in_home:
        try:
            _empty(backend)
        except SandboxError as error:
            log.warning("The container engine keeps its workspaces: %s", error)


def _empty(backend: Backend) -> None:
    for name in backend.names():
        backend.remove(name)
