"""A sandbox with real test runners, in which a check runs as it does for a task."""

import io
import sys
import sysconfig
import tarfile
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from agent_worker.environment.checks import read_checks
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Stop
from agent_worker.reports.collect import read_report
from agent_worker.reports.hooks import hooked_command
from agent_worker.reports.results import Report
from agent_worker.sandbox.bubblewrap import Bubblewrap
from agent_worker.sandbox.layout import Layout
from agent_worker.sandbox.protocol import Command
from agent_worker.sandbox.toolchains import Toolchain

SECRET = "hunter2-0123456789"
PACKAGES = Path(sysconfig.get_path("purelib"))


class Ran(NamedTuple):
    exit_code: int
    output: str
    report: Report | None

    @property
    def statuses(self):
        assert self.report, self.output
        return {case.id: case.status for case in self.report.cases}

    def case(self, name):
        return next(case for case in self.report.cases if case.id == name)


class Project(Bubblewrap):
    def __init__(self, folder, *toolchains, **variables):
        super().__init__(Layout(folder, toolchains=toolchains, variables=variables))

    def write(self, files):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, text in files.items():
                data = text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode()
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        assert self.run(Command(["tar", "-xm"], 60, stdin=packed.getvalue())).ok

    def bash(self, script):
        return self.run(Command(["bash", "-ec", script], 300))

    def check(self, line, keep_going=False):
        return run_check(self, line, keep_going)


def run_check(sandbox, line, keep_going=False):
    [check], stop = read_checks(line, 300), Stop()
    finished = sandbox.run(hooked_command(sandbox, check, stop, keep_going))
    report = read_report(sandbox, check, finished, Masker([("TOKEN", SECRET)]), stop)
    return Ran(finished.exit_code, finished.head.decode(errors="replace"), report)


def python_project(folder):
    """Returns a project whose ~/.venv has the packages that these tests run with."""
    base = Path(sys.base_prefix).resolve()
    mounts = [PACKAGES] if base == Path("/usr") else [PACKAGES, base]
    project = Project(folder, Toolchain("ours", mounts, []), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    python = "python{}.{}".format(*sys.version_info)
    made = project.bash(f"""{base}/bin/{python} -m venv --without-pip ~/.venv
        echo {PACKAGES} >~/.venv/lib/{python}/site-packages/ours.pth
        printf '#!/bin/sh\\nexec python -m pytest "$@"' >~/.venv/bin/pytest
        chmod +x ~/.venv/bin/pytest""")
    assert made.ok, made.head
    return project
