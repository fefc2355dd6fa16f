"""Opens the home for a command: settings, migrations, owner, and the lock on running workers."""

import fcntl
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import django
from django.apps import apps
from django.conf import settings

from agent_worker.errors import TreadleError
from agent_worker.lib.tuning import collect_rarely, loading_code
from webapp.cli.checkout import NO_GIT

if TYPE_CHECKING:
    from webapp.accounts.models import User

SERVER = "treadle up"
_AT = ", at "
# They have no tables, and take a tenth of a command's start to import.
_ONLY_FOR_PAGES = ("ninja", "allauth.socialaccount.providers.")


def load_django(*, with_pages: bool = True) -> None:
    if shutil.which("git") is None:
        raise TreadleError(NO_GIT)
    # Override it, since in another Django project's shell the variable names that project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
    collect_rarely()
    with loading_code():
        if not (with_pages or apps.ready):
            installed = settings.INSTALLED_APPS
            settings.INSTALLED_APPS = [a for a in installed if not a.startswith(_ONLY_FOR_PAGES)]
        django.setup()
    from webapp.lib import disk, temp_files

    disk.spend_reserve_if_full()
    with suppress(OSError):  # On a full disk, commands that need no temporary file still work.
        temp_files.use_own_temp_folder()


def open_home(*, with_pages: bool = True) -> "User":
    """Migrates the database, and returns the owner, whom the commands act as."""
    load_django(with_pages=with_pages)
    from webapp.accounts.actions import ensure_owner
    from webapp.lib.db.schema import is_migrated, migrate

    check_database()
    with setting_up():
        if not is_migrated():
            migrate()
        return ensure_owner()


def check_database() -> None:
    """Connects without the pool, which would wait half a minute and then hide the cause."""
    from django.db import connection

    if connection.vendor == "postgresql":
        import psycopg

        try:
            psycopg.connect(**{"connect_timeout": 5, **connection.get_connection_params()}).close()
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            raise TreadleError(
                f"PostgreSQL cannot be reached: {cause} Check DATABASE_URL."
            ) from None


@contextmanager
def setting_up() -> Iterator[None]:
    """Takes the setup lock, so that processes that start together create things only once."""
    with (settings.CONFIG.home / "setup.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def prepare_to_work() -> None:
    """Does what the first turn would wait for, while the command goes on to import the workers."""
    if settings.CONFIG.redis_url or WorkerLock().is_held_by_server():
        return
    from agent_worker.lib.network import tls_context
    from webapp.workers.workspace.backend import get_backend

    def prepare(slow: Callable[[], object]) -> None:
        with suppress(Exception):  # The turn tries again, and reports what is wrong.
            slow()

    # To choose a back end, it tries a sandbox. The other two mostly read certificates.
    for slow in (get_backend, tls_context, partial(import_module, "aiohttp")):
        threading.Thread(target=prepare, args=(slow,), daemon=True).start()


class WorkerLock:
    """A file lock, held until exit by the one process that runs this home's workers."""

    def __init__(self) -> None:
        self._file = os.open(settings.CONFIG.home / "workers.lock", os.O_RDWR | os.O_CREAT, 0o600)

    def acquire(self, holder: str) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        os.ftruncate(self._file, 0)
        with suppress(OSError):  # A full disk. The lock holds without its label.
            os.pwrite(self._file, holder.encode(), 0)
        return True

    def is_held_by_server(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return self.holder().startswith(SERVER)
        fcntl.flock(self._file, fcntl.LOCK_UN)
        return False

    def announce(self, url: str) -> None:
        """Adds the address at which the server that holds the lock listens."""
        self.acquire(f"{self.holder()}{_AT}{url}")

    def server_url(self) -> str:
        """Returns the address of the `treadle up` on this home, or "" if none is listening."""
        return self.holder().partition(_AT)[2] if self.is_held_by_server() else ""

    def holder(self) -> str:
        return os.pread(self._file, 1000, 0).decode()
