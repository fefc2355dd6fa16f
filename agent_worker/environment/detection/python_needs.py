"""Collects what a Python project's tests need, from each of the places where that is written."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from posixpath import dirname, join
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from agent_worker.environment.detection.commands import Command, read_commands, within
from agent_worker.environment.detection.tree import Tree
from agent_worker.environment.detection.values import items, strings, table, text, variables

_TEST = re.compile(r"(?i)(^|[-_./])(unit)?test(s|ing)?($|[-_./])")
_DEV = re.compile(r"(?i)(^|[-_./])(dev|devel|develop|development|local|ci)($|[-_./])")
_OTHER_USE = re.compile(r"(?i)doc|lint|typ(e|ing)|mypy|integration|e2e|min|bench|gpu|downstream")
_LIST = re.compile(r"(tests?/)?[^/]*requirements([^/]*|/[^/]+)\.txt")
_MAIN_LIST = re.compile(r"requirements(/(base|common|main|default|requirements))?\.txt")
# CI installs these for its own purposes.
_CI_TOOLS = re.compile(
    r"pip|uv|wheel|build|twine|poetry|pipenv|pdm|hatch|nox|tox(-.*)?|codecov|coveralls|pre-commit"
)
_TAKES_VALUE = re.compile(
    r"-[rcifCp]|--(requirement|constraint|group|extra|python|(extra-)?index-url|find-links|target"
    r"|(no|only)-binary|upgrade-strategy|resolution|progress-bar|config-settings)"
)


@dataclass
class Needs:
    tree: Tree
    folder: str
    lists: list[str] = field(default_factory=list)
    """Requirements files, relative to the folder."""
    requirements: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    member_extras: set[str] = field(default_factory=set)
    groups: list[str] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    """The commands of tox, Hatch and Pipenv."""
    variables: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.pyproject = self.tree.toml(self.path("pyproject.toml"))
        self.setup_cfg = self.tree.ini(self.path("setup.cfg"))
        setup_py = self.tree.parse(self.path("setup.py"), "Python", _setup_arguments)
        self.setup_py: dict[str, Any] = setup_py or {}
        self.poetry = table(self.pyproject, "tool", "poetry")
        self.all_extras = (
            table(self.setup_py, "extras_require")
            | {k: _lines(v) for k, v in table(self.setup_cfg, "options.extras_require").items()}
            | table(self.poetry, "extras")
            | table(self.pyproject, "project", "optional-dependencies")
        )
        self.all_groups = table(self.pyproject, "dependency-groups")

    def path(self, name: str) -> str:
        return join(self.folder, name)

    def collect(self, ci: Iterable[Command]) -> None:
        lists = [name for name in self.tree.below(self.folder) if _LIST.fullmatch(name)]
        self.lists += filter(_MAIN_LIST.fullmatch, lists)
        self._from_tox()
        self._from_hatch()
        scripts = table(self.tree.toml(self.path("Pipfile")), "scripts")
        self._add_commands([text(scripts, "test") or text(scripts, "tests")])
        for command in ci:
            self._from_command(command)
        self._require(strings(self.setup_py, "tests_require"))
        self._require(_lines(text(self.setup_cfg, "options", "tests_require")))
        pdm = table(self.pyproject, "tool", "pdm", "dev-dependencies")
        # What is named for development is often large, so it is taken only as a last resort.
        for pattern in (_TEST, _DEV):
            self.lists += _named(pattern, lists)
            self.extras += _named(pattern, self.all_extras)
            self.groups += _named(pattern, self.all_groups)
            self._require(each for name in _named(pattern, pdm) for each in strings(pdm, name))
            if _named(_TEST, [*lists, *self.all_extras, *self.all_groups, *pdm]):
                break
        else:
            self._require(strings(self.pyproject, "tool", "uv", "dev-dependencies"))
        self.extras = [name for name in self.extras if _is_name(name)]
        self.groups = [name for name in self.groups if name in self.all_groups and _is_name(name)]

    def add(self, member: "Needs") -> None:
        """Takes on the needs of a member of this workspace."""
        self.requirements += member.requirements
        self.groups += member.groups
        self.extras += member.extras
        self.member_extras |= set(member.all_extras)

    def packages(self) -> set[str]:
        """Returns the names of the direct dependencies that are going to be installed."""
        written = [
            *self.requirements,
            *strings(self.pyproject, "project", "dependencies"),
            *strings(self.setup_py, "install_requires"),
            *_lines(text(self.setup_cfg, "options", "install_requires")),
            *table(self.poetry, "dependencies"),
            *table(self.poetry, "dev-dependencies"),
            *(each for name in set(self.extras) for each in strings(self.all_extras, name)),
            *(each for name in set(self.groups) for each in strings(self.all_groups, name)),
        ]
        for group in table(self.poetry, "group").values():
            written += table(group, "dependencies")
        for section in ("packages", "dev-packages"):
            written += table(self.tree.toml(self.path("Pipfile")), section)
        waiting, seen = [within(self.folder, name) for name in self.lists], set()
        while waiting:
            if (path := waiting.pop()) not in seen:
                seen.add(path)
                written += (lines := _lines(self.tree.text(path)))
                waiting += [within(dirname(path), x[2:].strip()) for x in lines if x[:2] == "-r"]
        return {canonicalize_name(m[0]) for each in written if (m := re.match(r"\w[\w.-]*", each))}

    def _require(self, written: Iterable[str]) -> None:
        for each in written:
            try:
                requirement = Requirement(each[:500])
            except (InvalidRequirement, RecursionError):
                continue
            is_tool = _CI_TOOLS.fullmatch(canonicalize_name(requirement.name))
            if each.isprintable() and not (is_tool or requirement.url):
                self.requirements.append(str(requirement))

    def _from_command(self, command: Command) -> None:
        if not command.starts(r"pip3? install|uv (sync|run)|(poetry|pdm) install"):
            return
        named = command.option("--extra", "--extras", "-E")
        self.extras += [name for each in named for name in re.split("[ ,]+", each)]
        self.extras += self.all_extras if "--all-extras" in command.words else []
        self.groups += command.option("--group")
        self._require(command.option("--with") if command.starts("uv") else [])
        if command.starts("pip3?"):
            self._add_lists(command.option("-r", "--requirement"))
            for before, word in zip(command.words[1:], command.words[2:], strict=False):
                if own := re.fullmatch(r"\./?\[(.*)\]", word):
                    self.extras += re.split("[ ,]+", own[1])
                elif not (_TAKES_VALUE.fullmatch(before) or word.endswith((".whl", ".gz"))):
                    self._require([] if self.tree.below(within(self.folder, word)) else [word])

    def _add_lists(self, names: Iterable[str]) -> None:
        self.lists += [within("", x) for x in names if within(self.folder, x) in self.tree]

    def _from_tox(self) -> None:
        ini = table(self.tree.ini(self.path("tox.ini")) or self.setup_cfg, "testenv")
        toml = self.tree.toml(self.path("tox.toml")) or table(self.pyproject, "tool", "tox")

        def setting(*names: str) -> list[str]:
            lines = [x for name in names for x in _lines(text(ini, name).replace("\\\n", " "))]
            lines += [each for name in names for each in strings(toml, "env_run_base", name)]
            # A line such as `py38: mock` is for some of tox's environments only.
            general = [each for each in lines if not re.match(r"[\w!,{}. -]+:\s", each)]
            return [re.sub(r"\{(toxinidir|tox_root)\}", ".", each) for each in general]

        deps = setting("deps")
        self._require(deps)
        self._add_lists(each[2:].strip() for each in deps if each.startswith("-r"))
        self.extras += [name for each in setting("extras") for name in re.split("[ ,]+", each)]
        self.groups += [x for each in setting("dependency_groups") for x in re.split("[ ,]+", each)]
        given = variables([re.sub(" ?= ?", "=", x, count=1) for x in setting("setenv", "set_env")])
        if _is_name(module := given.get("DJANGO_SETTINGS_MODULE", "")):
            self.variables["DJANGO_SETTINGS_MODULE"] = module
        if not setting("changedir", "change_dir"):
            listed = [" ".join(strings(each)) for each in items(toml, "env_run_base", "commands")]
            self._add_commands([*setting("commands"), *listed])

    def _from_hatch(self) -> None:
        hatch = self.tree.toml(self.path("hatch.toml")) or table(self.pyproject, "tool", "hatch")
        envs = table(hatch, "envs")
        name = next((each for each in ("hatch-test", "test", "tests") if each in envs), "default")
        inherited = {} if name == "hatch-test" else table(envs, "default")
        env = inherited | table(envs, name)
        self._require(strings(env, "dependencies") + strings(env, "extra-dependencies"))
        self.extras += strings(env, "features")
        self.groups += strings(env, "dependency-groups")
        self._add_commands(strings(env, "scripts", "test"))

    def _add_commands(self, lines: list[str]) -> None:
        for line in lines[:20]:
            line = re.sub(r"\{(?:pos)?args(?::([^{}]*))?\}", r"\1", line)
            line = re.sub(r"\{env_?python\}", "python", line)
            self.commands += read_commands(line, self.folder)


def _lines(content: str) -> list[str]:
    return [found for line in content.split("\n") if (found := line.partition("#")[0].strip())]


def _is_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII))


def _named(pattern: re.Pattern[str], names: Iterable[str]) -> list[str]:
    return [name for name in names if pattern.search(name) and not _OTHER_USE.search(name)]


def _setup_arguments(source: str) -> dict[str, Any]:
    """Returns the literal keyword arguments and variables of a setup.py, without running it."""
    nodes = list(ast.walk(ast.parse(source)))
    found: dict[str, Any] = {}

    def literal(node: ast.expr | None) -> object:
        match node:
            case ast.Constant(value=str(value)):
                return value
            case ast.Name(id=name):
                return found.get(name)
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                return [literal(each) for each in elements]
            case ast.Dict(keys=keys, values=values):
                return {text(literal(k)): literal(v) for k, v in zip(keys, values, strict=True)}
        return None

    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.keyword(arg=str(name)):
                found[name] = literal(node.value)
    return found
