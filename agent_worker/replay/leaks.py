"""Tells whether an agent could copy a change from the history, its prompt or its sandbox."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agent_worker.errors import TreadleError
from agent_worker.lib.stop import Stop
from agent_worker.replay.trees import paths_of_tests
from agent_worker.sandbox.guest.setup_outputs import LOCK_FILE
from agent_worker.sandbox.guest_sandbox import guest_source
from agent_worker.sandbox.protocol import HOME, WORKSPACE, Command, Sandbox
from agent_worker.workspace.commits import Commits
from agent_worker.workspace.git import GitError, git
from agent_worker.workspace.paths import matching

MIN_LINE_CHARACTERS = 12
"""Shorter lines, such as `return None`, turn up anywhere."""
MAX_FILE_BYTES = 1024**2
EARLIER_CHANGES, MAX_LOG_BYTES = 50, 16 * 1024**2
SEARCH_SECONDS = 300
_PROSE = ("*.md", "*.mdx", "*.rst", "*.txt", "*.adoc", "/docs/", "CHANGE*", "NEWS*", "HISTORY*")
_SEARCHED = (WORKSPACE, HOME, "/usr/local", "/usr/src")


class SourceFile(NamedTuple):
    """The lines of a file after a change, without their indentation."""

    lines: set[str]
    new: set[str]


Answer = Mapping[str, SourceFile]
"""The files to which a change added code, by their path."""


def answer_of(commits: Commits, parent: str, commit: str) -> Answer:
    changed = commits.differences(parent, commit)
    paths = changed.keys() - paths_of_tests(changed) - set(matching(_PROSE, changed))
    sources = sorted(path for path in paths if not LOCK_FILE.search(path))
    # From all the files, so that code which only moves is not new.
    old = {line for path in sources for line in _read(commits, parent, path)}
    files = {path: _read(commits, commit, path) for path in sources}
    return {path: SourceFile(lines, lines - old) for path, lines in files.items() if lines - old}


def is_in_text(answer: Answer, text: str) -> bool:
    return _is_most_of(answer, (line for line in _new_lines(answer) if line in text))


def is_in_history(answer: Answer, commits: Commits, parent: str) -> bool:
    """Says whether the change brings back code that its files had before, whatever it is called."""
    if not answer:
        return False
    options = ("--first-parent", "-m", "-p", "-U0", "--format=", f"-{EARLIER_CHANGES}")
    paths = (f":(literal){path}" for path in answer)
    try:
        log = git(commits.folder, "log", *options, parent, "--", *paths, limit=MAX_LOG_BYTES)
    except GitError:  # Only generated files change this much.
        return False
    removed = (line[1:] for line in log.splitlines() if line.startswith(b"-"))
    return _is_most_of(answer, _lines(removed))


def is_in_sandbox(answer: Answer, sandbox: Sandbox, stop: Stop) -> bool:
    """Looks for later copies of the changed files, as when the setup installs the project."""
    files = [[path, sorted(each.lines), sorted(each.new)] for path, each in answer.items()]
    argv = ["python3", "-ISc", guest_source("later_copies"), *_SEARCHED]
    command = Command(argv, SEARCH_SECONDS, stdin=json.dumps(files).encode(), system=True)
    finished = sandbox.run(command, stop)
    stop.check()
    if not (finished.ok and finished.head.strip().isdigit()):
        raise TreadleError("The sandbox could not be searched for later copies of the project.")
    return 2 * int(finished.head) > len(_new_lines(answer))


def _new_lines(answer: Answer) -> set[str]:
    return {line for each in answer.values() for line in each.new}


def _is_most_of(answer: Answer, found: Iterable[str]) -> bool:
    new = _new_lines(answer)
    return 2 * len(new.intersection(found)) > len(new)


def _read(commits: Commits, commit: str, path: str) -> set[str]:
    try:
        content = git(commits.folder, "cat-file", "blob", f"{commit}:{path}", limit=MAX_FILE_BYTES)
    except GitError:  # It is absent, or too large to have been written by hand.
        return set()
    return set() if b"\0" in content else _lines(content.splitlines())


def _lines(raw: Iterable[bytes]) -> set[str]:
    stripped = (each.decode(errors="replace").strip() for each in raw)
    return {each for each in stripped if len(each) >= MIN_LINE_CHARACTERS}
