"""Puts the hooks in place before a check, and sends what the runners wrote after it.

Run in the workspace as: python3 -c SOURCE FOLDER ACTION, with JSON on standard input.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import stat
import sys
from contextlib import suppress
from glob import escape, glob

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from typing import Iterator

# Below HOME and the workspace: venv, uv, tox, Poetry, Pipenv, Hatch and conda.
IN_WORKSPACE = ("*", ".*", "*/.venv", "*/venv", "*/*/.venv", ".tox/*", ".nox/*")
IN_HOME = (
    *("*", ".*", ".virtualenvs/*", ".cache/pypoetry/virtualenvs/*", ".local/share/virtualenvs/*"),
    *(".local/share/hatch/env/virtual/*/*/*", "*/envs/*"),
)
JVM_REPORT = re.compile(r"(^|/)((surefire|failsafe)-reports|test-results/.+)/TEST-[^/]*\.xml$")
SOURCES = (".java", ".kt", ".groovy", ".scala", ".rs")
NOT_SEARCHED = {".git", "node_modules", ".venv", ".tox", "__pycache__"}


def prepare(folder: str, files: dict[str, str], python_line: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("runs", "active", "hooks", "python", "bin"):
        os.makedirs(f"{folder}/{name}")
    for name, text in files.items():
        _write(f"{folder}/{name}", re.sub("^#!python", f"#!{sys.executable} -IS", text))
        os.chmod(f"{folder}/{name}", 0o755)
    # These reach a Python whose command sets PYTHONPATH for itself.
    paths = [f"{each}/treadle-results.pth" for each in _site_folders()]
    for path in paths:
        with suppress(OSError):
            _write(path, python_line)
    _write(f"{folder}/began", json.dumps(paths))


def gather(folder: str, patterns: list[str], most_bytes: int) -> None:
    """Prints a line of JSON with a kind, a path and a size before each file."""
    began = os.stat(f"{folder}/began").st_ctime_ns
    with open(f"{folder}/began") as listing:
        for path in json.load(listing):
            with suppress(OSError):
                os.unlink(path)
    found = [("run", each) for each in sorted(glob(f"{folder}/runs/*"))]
    found += [("last step", each) for each in glob(f"{folder}/last-step")]
    paths = list(_workspace_files())
    if patterns:
        named = {os.path.normpath(path) for each in patterns for path in _matches(each)}
        found += [("named", each) for each in sorted(named)]
    else:
        found += [("jvm", each) for each in sorted(paths) if JVM_REPORT.search(each)]
    for kind, path in found:
        with suppress(OSError):
            status = os.stat(path)
            # An old report can be dated in the future, or have had its mode changed just now.
            is_new = min(status.st_ctime_ns, status.st_mtime_ns) >= began
            if is_new and stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    data = file.read(most_bytes + 1)
                _send(kind, path, data)
                most_bytes -= len(data)
        if most_bytes < 0:
            return
    _send("sources", "", os.fsencode("\0".join(p for p in paths if p.endswith(SOURCES))))


def _matches(pattern: str) -> list[str]:
    """Lists what a glob matches. A folder stands for the XML files below it."""
    found = glob(os.path.expanduser(pattern), recursive=True)
    if "*" not in pattern and found and os.path.isdir(found[0]):
        return glob(f"{escape(found[0])}/**/*.xml", recursive=True)
    return found


def _workspace_files() -> Iterator[str]:
    for parent, folders, names in os.walk("."):
        folders[:] = [each for each in folders if each not in NOT_SEARCHED]
        yield from (f"{parent}/{name}"[2:] for name in names)


def _site_folders() -> list[str]:
    home = os.path.expanduser("~")
    roots = [f"{os.getcwd()}/{each}" for each in IN_WORKSPACE] + [f"{home}/{e}" for e in IN_HOME]
    with suppress(OSError):  # For the system's Python.
        os.makedirs("{}/.local/lib/python{}.{}/site-packages".format(home, *sys.version_info))
    return [found for root in roots for found in glob(f"{root}/lib/python3*/site-packages")]


def _write(path: str, text: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)


def _send(kind: str, path: str, data: bytes) -> None:
    sys.stdout.buffer.write(json.dumps([kind, path, len(data)]).encode() + b"\n" + data)


if __name__ == "__main__":
    action = prepare if sys.argv[2] == "prepare" else gather
    action(sys.argv[1], **json.load(sys.stdin))
