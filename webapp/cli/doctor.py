"""`treadle doctor`: tries each part that a task needs."""

import shutil
import sqlite3
import uuid
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import connection

from agent_worker.errors import TreadleError
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.protocol import Command
from agent_worker.sandbox.toolchains import find_toolchains
from agent_worker.workspace.git import git
from webapp.accounts.access import current_team
from webapp.accounts.actions import ensure_owner
from webapp.cli.home import open_home, setting_up
from webapp.cli.home_watch import team_has_workers
from webapp.cli.terminal import put
from webapp.forges.actions import refresh_account
from webapp.forges.models import Connection
from webapp.operations.keys import require_right_key
from webapp.providers import connecting
from webapp.providers.actions import import_from_environment, try_connection
from webapp.providers.models import Provider, connected_providers
from webapp.workers.headroom import disk_shortage, memory_shortage
from webapp.workers.workspace.backend import check_backend, get_backend

OLDEST_GIT = (2, 32)
OLDEST_GIT_TO_MERGE = (2, 38)
OLDEST_SQLITE = (3, 35)
_MOUNTS_SETUPS = "A large cached setup is mounted, not copied."
_COPIES_SETUPS = (
    "A large cached setup is copied into each task. To mount it takes bubblewrap 0.11, Linux 5.11, "
    "and a data directory on a file system such as ext4 or XFS."
)


def examine() -> bool:
    """Prints a line for each check, and returns whether all passed."""
    passed = [_check("Data directory", _home), _check("Git", _git), _check("Sandbox", _sandbox)]
    passed.append(_check("Queue", _queue))
    if not _check("Database", _database):
        return False
    passed.append(_check("Providers", _providers))
    passed += [_check("Forge", partial(_forge, each)) for each in Connection.objects.order_by("pk")]
    return all(passed)


def _check(name: str, check: Callable[[], str]) -> bool:
    try:
        put(f"ok    {name}: {check()}")
    except TreadleError as error:
        put(f"FAIL  {name}: {error}", "red")
        return False
    return True


def _home() -> str:
    home = settings.CONFIG.home
    if lack := disk_shortage():
        raise TreadleError(f"{home} is {lack}. Make room or move TREADLE_HOME.")
    return f"{home}, {shutil.disk_usage(home).free // 1024**3} GB free"


def _git() -> str:
    version = git(Path("/"), "--version").decode().split()[2]
    if (numbers := tuple(map(int, version.split(".")[:2]))) < OLDEST_GIT:
        raise TreadleError(f"git is {version}. Install {'.'.join(map(str, OLDEST_GIT))} or newer.")
    ssh = "" if shutil.which("ssh") else "; install the OpenSSH client to use SSH addresses"
    if numbers < OLDEST_GIT_TO_MERGE:
        version += "; install 2.38 or newer to update branches"
    return version + ssh


def _sandbox() -> str:
    report = check_backend()
    if report.failure:
        raise TreadleError(report.failure)
    if lack := memory_shortage():
        raise TreadleError(f"This host is {lack}. Free some, or set TREADLE_MIN_FREE_MEMORY_MB.")
    found = f"{report.backend} starts"
    if report.backend != "bubblewrap":
        _try_default_image()
    elif names := ", ".join(toolchain.name for toolchain in find_toolchains(Path.home())):
        found += f"; a repository's settings can mount {names}"
    lines = [found, f"Each sandbox gets {report.limits}.", *report.weak_limits]
    lines.append(_MOUNTS_SETUPS if get_backend().can_mount_layers() else _COPIES_SETUPS)
    return "\n      ".join(lines)


def _try_default_image() -> None:
    backend, name = get_backend(), f"doctor-{uuid.uuid4()}"
    put("      Starting a container. Its image is built first if it is missing.")
    try:
        with closing(backend.sandbox(Spec(name), Egress())) as sandbox:
            if not sandbox.run(Command(["bash", "-c", "git --version"], timeout=30)).ok:
                raise TreadleError("A container starts, but bash or git fails in it.")
    finally:
        backend.remove(name)


def _queue() -> str:
    if not settings.CONFIG.redis_url:
        return "embedded"
    if not team_has_workers():
        raise TreadleError("Redis answers, but no worker does. Start `celery -A webapp worker`.")
    return "Redis, and a worker answers"


def _database() -> str:
    if connection.vendor == "sqlite" and sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise TreadleError(f"SQLite is {sqlite3.sqlite_version}. Use a Python with 3.35 or newer.")
    open_home()
    require_right_key()
    return f"{connection.display_name}, migrated"


def _forge(connected: Connection) -> str:
    refresh_account(connected)
    lines = [f"{connected.name} answers to {connected.account_login}"]
    lines += [f"It lacks {right.name}. {right.effect}" for right in connected.lacks]
    return "\n      ".join(lines)


def _providers() -> str:
    owner = ensure_owner()
    team = current_team(owner)
    with setting_up():
        import_from_environment(team, Provider.Source.COMMAND)
    lines = []
    for provider in connected_providers(team):
        models = provider.model_names()
        try:
            passed = try_connection(owner, connecting.Connection(provider), models)
        except TreadleError as error:
            raise TreadleError(f"{provider.name}: {error}") from None
        connecting.store_protocol(provider)
        connecting.store_windows(provider, passed)
        lines.append(f"{provider.name} answers as {', '.join(models)}")
        for each in passed.values():
            lines += [each.description, *each.warnings]
    none = "none yet. Connect one on the first-run page, or try the sample."
    return "\n      ".join(lines) or none
