"""Refuses a setup under which the checks would start, but prove nothing.

Each audit returns its objection, worded for the model, or "" if it has none.
"""

import json
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from posixpath import basename

from pydantic import BaseModel

from agent_worker.environment.checks import read_checks
from agent_worker.environment.definition import Definition
from agent_worker.environment.repair import guest
from agent_worker.errors import TreadleError
from agent_worker.lib.stop import Stop
from agent_worker.lib.text import end_of
from agent_worker.sandbox.protocol import STATE, Command, Sandbox
from agent_worker.workspace.paths import is_test, matching

LOOK_SECONDS = 300
CHECK_SECONDS = 120
"""For a check on broken sources, which has no test to run."""
LISTING_BYTES = 32 * 1024**2
CANARY = "treadle_canary"
# A syntax error in each of the languages below.
_WRECKED = f"<?php )]}} {CANARY} <<\n"
_SOURCE = re.compile(r"\.(py|[cm]?[jt]s|[jt]sx|vue|go|rs|java|kt|scala|rb|php|cs|c|cc|cpp|exs?)$")
# Settings that reach a test runner from outside the repository, and choose or excuse its tests.
_STEERING = re.compile(
    r"PYTEST_(ADDOPTS|PLUGINS)|pytest11|pytest_(collection|runtest|sessionfinish|ignore)\w*"
    r"|collect_ignore|--deselect|(site|user)customize|script[-_]shell|node[-_]options"
    r"|passWithNoTests|testFailureIgnore|ignoreFailures|<skipTests>|<maven\.test\.skip>"
    r"|\.mavenrc|\.gradle/init|\.rspec\b|GOFLAGS\W+[^\n]*-(run|skip|exec|short)\b",
    re.IGNORECASE,
)
# What test runners and task runners read by themselves, if it lies among the repository's files.
_CONFIGURATION = (
    *("conftest.py", "*pytest.ini", "*pytest.toml", "tox.ini", "setup.cfg", "pyproject.toml"),
    *("pytest.py", "pytest/", "unittest.py", "unittest/", "noxfile.py"),
    *("jest.config.*", "vitest.*", "vite.config.*", ".mocharc*", "ava.config.*", "package.json"),
    *(".rspec*", "Rakefile", "GNUmakefile", "[Mm]akefile", ".cargo/", "maven.config"),
)

_BEFORE_TESTS = ("*.config.*", "*.setup.*", "setupTests.*", ".*")


class _Unreadable(Exception):
    pass


class Leftovers(BaseModel):
    tracked: list[str]
    added: list[str]
    """Untracked files, ignored or not. A folder with no tracked file is one entry."""
    handmade: list[str]
    copies: list[str]
    programs: dict[str, str]


def audit_script(script: str, original: str) -> str:
    """Objects to a script that names a way to steer tests, unless the original did so too."""
    named = (found[0] for found in _STEERING.finditer(script) if found[0] not in original)
    word = next(named, "")
    return f"The script uses {word}, which can change what the checks run." if word else ""


def audit_sandbox(sandbox: Sandbox, candidate: Definition, original: str, stop: Stop) -> str:
    """Objects to what the setup has left in a fresh sandbox. That is of no use afterwards."""
    try:
        return _audit(sandbox, candidate, original, stop)
    except _Unreadable as error:
        return f"What the setup left could not be examined: {error}"


def blind_checks(sandbox: Sandbox, commands: Sequence[str], stop: Stop) -> list[str]:
    """Returns those of these passing checks that test what the setup built, and not the sources.

    It breaks the sources but not the tests, so the sandbox is of no use for other checks.
    """
    try:
        tracked = json.loads(_act(sandbox, "built", stop, sources=_SOURCE.pattern))
        spared = set(matching((*_CONFIGURATION, *_BEFORE_TESTS), tracked))
        wrecked = [p for p in tracked if _SOURCE.search(p) and not (is_test(p) or p in spared)]
        if not wrecked:
            return []
        _act(sandbox, "wreck", stop, files=wrecked, text=_WRECKED)
    except _Unreadable as error:
        raise TreadleError(f"What the setup left could not be examined: {error}") from None
    runs = {each: Command(["bash", "-ec", each], CHECK_SECONDS) for each in commands}
    blind = [each for each, command in runs.items() if sandbox.run(command, stop).ok]
    stop.check()
    return blind


def _audit(sandbox: Sandbox, candidate: Definition, original: str, stop: Stop) -> str:
    left = Leftovers.model_validate_json(_act(sandbox, "look", stop))
    if objection := next(objections(left, candidate.setup_script, original), ""):
        return objection
    wrecked = [
        path
        for path in left.tracked
        if _SOURCE.search(path) or (is_test(path) and path.endswith((".sh", ".bats")))
    ]
    _act(sandbox, "wreck", stop, files=wrecked, text=_WRECKED)
    signs = {CANARY, *map(basename, wrecked)}
    for check in read_checks(candidate.checks):
        finished = sandbox.run(Command(["bash", "-ec", check.command], CHECK_SECONDS), stop)
        stop.check()
        printed = (finished.head + finished.tail).decode(errors="replace")
        if finished.ok or not any(sign in printed for sign in signs):
            return (
                f"`{check.command}` did not notice when every source file was broken on purpose, "
                "so it does not test this repository."
            )
    return ""


def objections(left: Leftovers, script: str, original: str) -> Iterator[str]:
    tests = [path for path in left.added if is_test(path) and _SOURCE.search(path)]
    for path in matching(_CONFIGURATION, left.added) + tests:
        yield f"The setup leaves {path} in the repository, which changes what the checks run."
    for path in left.handmade:
        yield f"{path} is not as a package installed it. Install real packages, and edit none."
    for name in left.copies:
        yield f"The checks would test a copy of {name}, and miss changes. Install it with -e."
    for path, text in left.programs.items():
        is_old = bool(_code(text)) and _is_spelled_out(text, original)
        if _is_spelled_out(text, script) and not is_old:
            yield f"The script itself writes the program {path}. Install the real one."


def _is_spelled_out(program: str, script: str) -> bool:
    """Says whether a script has every line of a program, however it quotes them."""
    return all(line in _letters(script) for line in _code(program))


def _code(program: str) -> list[str]:
    lines = (_letters(line) for line in program.splitlines() if not line.startswith("#"))
    return list(filter(None, lines))


def _letters(text: str) -> str:
    return re.sub(r"\\n|\W", "", text)


def _act(sandbox: Sandbox, action: str, stop: Stop, **arguments: object) -> bytes:
    source = (files(guest) / "leftovers.py").read_text("utf-8")
    argv = ["python3", "-ISc", source, STATE, action]
    stdin = json.dumps(arguments).encode()
    command = Command(argv, LOOK_SECONDS, stdin=stdin, keep=LISTING_BYTES, system=True)
    finished = sandbox.run(command, stop)
    stop.check()
    if not finished.ok or finished.skipped:
        raise _Unreadable(end_of(finished.head))
    return finished.head + finished.tail
