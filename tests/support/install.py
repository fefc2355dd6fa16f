"""Treadle as its users run it: real processes on a home of their own."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from celery import Celery

from tests.support import ROOT, eventually
from tests.support.model import API_KEY

BIN = Path(sys.executable).parent


class Install(ExitStack):
    forks = None
    """The tests set it. Without it, as in the benchmarks, each process starts from nothing."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.home = folder / "home"
        self.env = users_environment()
        self.env["TREADLE_HOME"] = str(self.home)
        self.env["TREADLE_GRACE_SECONDS"] = "1"
        self.prefix = []
        self.timeout = 120
        self._logs = 0

    def use_model(self, model):
        self.env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": API_KEY}
        self.env |= {"TREADLE_MODEL": "test-model", "TREADLE_CONTEXT_WINDOW": "272000"}

    def run(self, *arguments, program="treadle", cwd=None, stdin=""):
        argv = [*self.prefix, BIN / program, *arguments]
        options = {"env": self.env, "cwd": cwd or self.folder, "timeout": self.timeout}
        if self._can_fork(argv):
            return self.forks.run(argv, text=stdin, **options)
        return subprocess.run(argv, input=stdin, capture_output=True, text=True, **options)

    def manage(self, *arguments):
        return self.run(ROOT / "manage.py", *arguments, program="python")

    def json(self, *arguments, **options):
        done = self.run(*arguments, "--json", **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def start(self, *arguments, program="treadle"):
        """In the background until the install is closed. `log` is a file of what it prints."""
        self._logs += 1
        log = self.folder / f"{self._logs}.log"
        with log.open("w") as file:
            argv = [BIN / program, *arguments]
            start = self.forks.start if self._can_fork(argv) else subprocess.Popen
            process = start(argv, env=self.env, cwd=self.folder, stdout=file, stderr=file)
        process.log = log
        return self.enter_context(_ended_afterwards(process))

    def up(self, *arguments):
        return self.serving(self.start("up", "--port", "0", *arguments))

    def serving(self, process):
        def address():
            assert process.poll() is None, process.log.read_text()
            return re.search(r"running at (\S+)", process.log.read_text())

        process.url = eventually(address, 120)[1]
        return process

    def worker(self):
        process = self.start("-A", "webapp", "worker", program="celery")
        with Celery(broker=self.env["REDIS_URL"], set_as_current=False, fixups=[]) as app:
            eventually(lambda: app.control.ping(timeout=1, limit=1), 120)
        return process

    def _can_fork(self, argv):
        return self.forks is not None and self.forks.can_start(argv, self.env)


def users_environment():
    return {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}


@contextmanager
def _ended_afterwards(process):
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        finally:
            process.kill()
            print(process.log.read_text())


def first_admin_link(server):
    return eventually(lambda: re.search(r"\S+/first-admin/\S+", server.log.read_text()))[0]


def as_ordinary_user(folder, uid=4242):
    """A prefix with which root runs a command as a user who can reach the code and `folder`."""
    subprocess.run(["chown", "-R", f"{uid}:{uid}", folder], check=True)
    argv, covered = ["bwrap", "--dev-bind", "/", "/"], set()
    for path in (Path(sys.base_prefix), ROOT, folder):
        closed = [each for each in path.parents if not each.stat().st_mode & 0o001]
        if closed and closed[-1] not in covered:
            covered.add(closed[-1])
            argv += ["--tmpfs", closed[-1]]
        if closed:
            argv += ["--dir", path, "--bind", path, path]
    return [*argv, "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
