"""Reads the environment that a team keeps in its repository."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent_worker.environment import runtimes
from agent_worker.environment.checks import read_checks
from agent_worker.environment.definition import Definition, Service, variable_problem
from agent_worker.environment.pages import pages_problem
from agent_worker.errors import TreadleError
from agent_worker.workspace.git import git

PATH = ".treadle/environment.toml"
MAX_BYTES = 50_000
_SCRIPTS = ("setup_script", "resume_script", "checks", "dev_server", "pages")
_KEYS = (*_SCRIPTS, "services", "runtimes", "variables")


class BadFile(TreadleError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"{PATH} cannot be used. {problem.rstrip('.')}.")


def read_file(mirror: Path, commit: str) -> Definition | None:
    """Returns the commit's environment, or None if it has no such file."""
    entry = git(mirror, "ls-tree", "-l", commit, "--", PATH).decode().split()
    if not entry:
        return None
    mode, _, blob, size, _ = entry
    if not mode.startswith("100"):
        raise BadFile("It is a link or a folder, not a file")
    if int(size) > MAX_BYTES:
        raise BadFile(f"It is larger than {MAX_BYTES:,} bytes")
    return parse(git(mirror, "cat-file", "blob", blob))


def parse(data: bytes) -> Definition:
    try:
        table = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadFile("Save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadFile(f"It is not valid TOML: {error}") from None
    _refuse_unknown(table, _KEYS)
    try:
        definition = Definition.model_validate(_in_full(table) | {"sources": [PATH]})
        read_checks(definition.checks)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(part for part in first["loc"] if isinstance(part, str))
        raise BadFile(f"{place[:100]}: {first['msg']}") from None
    except BadFile:
        raise
    except TreadleError as error:
        raise BadFile(f"checks: {error}") from None
    problems = [*map(variable_problem, definition.variables)]
    problems += [runtime_problem(*each) for each in definition.runtimes.items()]
    problems.append(pages_problem(definition.dev_server, definition.pages))
    if re.search(r"(?<!\\)(\\\\)*\\u0000", definition.model_dump_json()):
        problems.append("It holds a NUL character")
    if problem := next(filter(None, problems), ""):
        raise BadFile(problem)
    return definition


def runtime_problem(name: str, version: str) -> str:
    """Returns why a runtime that someone wrote down cannot be provided, or ""."""
    if name not in runtimes.NAMES:
        return f"{name[:100]} is not a runtime. Use {', '.join(runtimes.NAMES)}."
    if not runtimes.allowed(name, version):
        return f"{version[:100]} is not a version of {name}. Write one like 3.12 or >=20."
    return ""


def _in_full(table: dict[str, Any]) -> dict[str, Any]:
    """Spells out the short forms: a list of commands, a service's bare name, a whole number."""
    full = dict(table)
    for key in _SCRIPTS:
        if isinstance(lines := table.get(key), list) and all(isinstance(e, str) for e in lines):
            full[key] = "\n".join(lines)
    if isinstance(listed := table.get("services"), list):
        full["services"] = [each if isinstance(each, dict) else {"name": each} for each in listed]
        for service in full["services"]:
            _refuse_unknown(service, tuple(Service.model_fields))
    for key in ("variables", "runtimes"):
        if isinstance(pairs := table.get(key), dict):
            # Not a fraction, since TOML reads 3.10 as 3.1.
            full[key] = {k: str(v).lower() if isinstance(v, int) else v for k, v in pairs.items()}
    return full


def _refuse_unknown(table: dict[str, Any], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            raise BadFile(f"{key[:100]!r} is not a known key. Use {', '.join(known)}")
