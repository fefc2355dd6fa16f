"""One folder's project in one language: what the module for each language returns."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from posixpath import dirname

from agent_worker.environment.detection.ci import Job, runs_tests
from agent_worker.environment.detection.commands import Command
from agent_worker.environment.detection.tree import Tree

MAX_FOLDERS = 200
_NO_PROJECT = re.compile(r"(^|/)(\.[^/]+|tests?|__tests__|spec|e2e|requirements)(/|$)")


@dataclass
class Project:
    language: str
    folder: str
    setup: list[str]
    checks: list[str]
    """Like the setup, these run in the folder."""
    version: str = ""
    """The range of the language's versions that the manifest allows."""
    tools: dict[str, str] = field(default_factory=dict)
    """The package managers that it needs, with their versions."""
    packages: set[str] = field(default_factory=set)
    variables: dict[str, str] = field(default_factory=dict)
    link: list[str] = field(default_factory=list)
    """The part of the setup that makes the tests use the checkout, and not an installed copy."""
    undo: str = ""
    """Removes what a failed setup left, if that could be an installed copy."""


@dataclass
class Jobs:
    """The jobs from which projects learn their commands. It remembers those that were used."""

    tests: list[Job]
    setups: list[Job]
    used: list[Job] = field(default_factory=list)

    def commands(self, folder: str, programs: str) -> list[Command]:
        """Returns the folder's commands in the best test job that runs one of these programs."""
        for job in self.tests:
            here = [each for each in job.commands if each.folder == folder]
            if any(map(runs_tests, here)) and any(each.starts(programs) for each in here):
                self.used += [job] if job not in self.used else []
                return here
        return []

    def setup_commands(self, folder: str) -> list[Command]:
        return [each for job in self.setups for each in job.commands if each.folder == folder]


def folders_with(tree: Tree, *names: str) -> list[str]:
    """Lists the folders that have one of these manifests and can be a project, outermost first."""
    folders = dict.fromkeys(dirname(path) for path in tree.named(*names))
    return [folder for folder in folders if not _NO_PROJECT.search(folder)][:MAX_FOLDERS]


def is_inside(folder: str, outer: str) -> bool:
    return folder != outer and (not outer or folder.startswith(f"{outer}/"))


def outermost(folders: list[str]) -> list[str]:
    return [each for each in folders if not any(is_inside(each, other) for other in folders)]


def quote_path(path: str) -> str:
    """Quotes a path so that neither the shell nor a program takes it for anything else."""
    quoted = shlex.quote(f"./{path}" if path.startswith("-") else path)
    return quoted.replace(" #", " ''#")  # In a check, that would begin its options.


def in_folder(folder: str, command: str) -> str:
    return f"cd {quote_path(folder)} && {command}" if folder else command


def unique(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))
