"""Treadle as its users run it, driven as a browser drives it."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from itertools import cycle
from pathlib import Path
from subprocess import Popen

import httpx

from benchmarks.model import MODEL, WINDOW, TimedModel
from tests.support import databases, eventually, servers
from tests.support.git import make_repository
from tests.support.install import BIN, Install

MODES = {"embedded": "Treadle, embedded", "team": "Treadle, PostgreSQL and Redis"}
PEOPLE = 20
_PREPARE = """
from django.test import Client
from webapp.accounts.models import Membership, Role, Team, User
from webapp.repos.actions import attach_repository
team, owner = Team.objects.get(), User.objects.get()
for path in {paths!r}:
    attach_repository(owner, team, path)
for number in range({people}):
    person = User.objects.create_user(f"person{{number}}@example.test")
    Membership.objects.create(team=team, user=person, role=Role.MEMBER)
    (client := Client()).force_login(person)
    print(client.session.session_key)
"""
_SAVE_SETUP = """
from webapp.environments.models import Environment
Environment.objects.update_or_create(repository_id={}, defaults={{"setup_script": {!r}}})
"""


@cache
def _shared_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def migrate_quickly(home: Path) -> None:
    """Gives a home a copy of a SQLite database that is migrated once for the whole run."""
    databases.fill_home(home, databases.migrated_sqlite(Path(_shared_folder().name)))


@contextmanager
def project(files: int = 20) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        contents = {f"p{n // 100}/f{n}.py": f"value = {n}\n" * 100 for n in range(files)}
        yield make_repository(Path(folder, "project"), contents)


class _ApartInstall(Install):
    """Starts each process in a session of its own, as a service manager does.

    Linux shares the processor between sessions, and each command in a sandbox is one.
    """

    def start(self, *arguments: str, program: str = "treadle") -> Popen[bytes]:
        return super().start(BIN / program, *arguments, program=shutil.which("setsid"))


class Service:
    def __init__(
        self,
        model: TimedModel,
        sessions: list[str],
        processes: list[Popen[bytes]],
        install: Install,
    ) -> None:
        self._model, self.sessions, self.processes = model, sessions, processes
        self.install = install
        self.url = url = processes[0].url
        self._http = httpx.Client(base_url=url, timeout=300, trust_env=False)
        self._people = cycle(sessions)

    def start(self, repository: int = 1) -> str:
        """Starts a task, and returns the address of its page."""
        fields = {"repository": repository, "model": 1, "mode": "workspace-write"}
        return self._post("/tasks/", policy="never", **fields).headers["HX-Redirect"]

    def save_setup(self, repository: int, script: str) -> None:
        done = self.install.manage("shell", "-v0", "-c", _SAVE_SETUP.format(repository, script))
        assert done.returncode == 0, done.stderr

    def follow_up(self, task: str) -> None:
        self._post(f"{task}message/")

    def wait(self, task: str) -> None:
        """Waits for a task, polling only after the model has answered so as to add no load."""
        self._model.wait_for_ends(1)

        def status() -> str:
            page = self.get(task)
            found = page.partition('data-status="')[2].partition('"')[0]
            return "" if found in ("queued", "preparing", "running") else found

        assert eventually(status, 600) == "completed"

    def run(self, task: str = "") -> str:
        """Runs a new task, or a follow-up, to its end."""
        if task:
            self.follow_up(task)
        self.wait(task := task or self.start())
        return task

    def get(self, path: str) -> str:
        return self._http.get(path, headers=self._as_someone()).text

    def stored_bytes(self, task: str) -> int:
        folder = self.install.home / "storage/threads" / task.split("/")[-2]
        return sum(each.stat().st_size for each in folder.iterdir())

    def _post(self, path: str, **fields: str | int) -> httpx.Response:
        reply = self._http.post(path, data=fields | {"prompt": "Go"}, headers=self._as_someone())
        assert reply.is_success, reply.text
        return reply

    def _as_someone(self) -> dict[str, str]:
        session, token = next(self._people), "a" * 32
        return {"Cookie": f"treadle_session={session}; treadle_csrf={token}", "X-CSRFToken": token}


@contextmanager
def service(
    mode: str, model: TimedModel, *projects: Path, workers: int = 1, **settings: str
) -> Iterator[Service]:
    """Starts Treadle, with the projects attached as repository 1, 2 and so on.

    A team gets a PostgreSQL and a Redis of its own, unless the `settings` name them.
    """
    logs = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        redirect_stdout(logs),
        (_ApartInstall if workers > 1 else Install)(Path(folder)) as install,
    ):
        install.env |= {"OPENAI_BASE_URL": model.url, "TREADLE_MODEL": MODEL}
        install.env |= {"TREADLE_CONTEXT_WINDOW": str(WINDOW), "TREADLE_CONCURRENCY": "100"}
        install.env |= {"DATABASE_URL": "", "REDIS_URL": "", "TREADLE_SANDBOX": "bubblewrap"}
        install.env |= settings
        if mode == "team":
            if not install.env["DATABASE_URL"]:
                database = install.enter_context(servers.postgres())
                install.env["DATABASE_URL"] = f"{database}/postgres"
                install.env["REDIS_URL"] = install.enter_context(servers.redis())
            processes = [install.up("--no-workers"), *(install.worker() for _ in range(workers))]
        else:
            migrate_quickly(install.home)
            processes = [install.up()]
        script = _PREPARE.format(paths=list(map(str, projects)), people=PEOPLE)
        done = install.manage("shell", "-v0", "-c", script)
        assert done.returncode == 0, done.stderr
        try:
            yield Service(model, done.stdout.split(), processes, install)
        except Exception as error:
            error.add_note("".join(process.log.read_text() for process in processes)[-4000:])
            raise
