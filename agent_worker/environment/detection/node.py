"""Node projects, with npm, pnpm, Yarn or Bun."""

import re
import shlex
from collections.abc import Iterator
from posixpath import join, relpath
from typing import Any

from agent_worker.environment.detection.commands import Command
from agent_worker.environment.detection.node_builds import (
    builds,
    dependencies,
    manifest_of,
    with_dependencies,
)
from agent_worker.environment.detection.project import (
    Jobs,
    Project,
    folders_with,
    in_folder,
    unique,
)
from agent_worker.environment.detection.tree import Tree
from agent_worker.environment.detection.values import strings, table, text
from agent_worker.environment.detection.workspaces import members

MAX_MEMBER_CHECKS = 20
_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "pnpm-workspace.yaml": "pnpm",
    ".yarnrc.yml": "yarn",
}
_MANAGERS = "npm|pnpm|yarn|bun"
_PNPM_FOR_LOCK = {"5": "7", "6": "8"}
_NOT_UNIT_TESTS = re.compile(r"e2e|browser|watch|lint|type|integration|ui")
_BROWSERS = ("@playwright/test", "playwright", "cypress", "karma", "puppeteer")
_IN_BROWSER = re.compile(r"((npx|bunx) )?(playwright test|cypress run|karma start)")
_BROWSER = re.compile(r"--browser\b|--project[= ]['\"]?browser")
_PLACEHOLDER = re.compile(r"(echo [^&;|]*(&& *)?)?(exit \d|true)?")
_UNIT_SCRIPTS = ("test:unit", "unit")
_RUNS_MANY = re.compile(r"run ['\"]?/|\b(run-[sp]|npm-run-all|concurrently)\b")
_DELEGATES = re.compile(r"--filter|workspace|pnpm (run )?-r|--recursive")


def projects(tree: Tree, jobs: Jobs) -> Iterator[Project]:
    folders = folders_with(tree, "package.json")
    covered: set[str] = set()
    for folder in folders:
        if folder in covered or not (manifest := manifest_of(tree, folder)):
            continue
        patterns = strings(tree.yaml(join(folder, "pnpm-workspace.yaml")), "packages")
        patterns += strings(manifest, "workspaces") + strings(manifest, "workspaces", "packages")
        inner = members(folder, patterns, folders)
        covered.update(inner)
        manager, wanted, install = _install(tree, folder, manifest)
        packages = {x for each in [folder, *inner] for x in dependencies(manifest_of(tree, each))}
        if browser := next((name for name in _BROWSERS if name in packages), ""):
            tree.missing.append(f"Tests that use {browser} need a browser, which is not installed.")
        # What a written setup builds is cached, like what an install builds.
        ci = jobs.commands(folder, _MANAGERS)
        ci = [x for x in jobs.setup_commands(folder) if _script_run_by(x) == "build"] + ci
        checks = _checks(tree, folder, inner, manager, ci)
        version = text(manifest, "volta", "node") or text(manifest, "engines", "node")
        tools = {manager: wanted} if manager != "npm" else {}
        yield Project("node", folder, [install], checks, version, tools, packages)


def _install(tree: Tree, folder: str, manifest: dict[str, Any]) -> tuple[str, str, str]:
    """Returns the package manager, its version, and a command that changes no lock file.

    Where the command has a second way, that is for a lock file that is behind the manifest, as it
    is when the agent has just added a dependency.
    """
    named = re.match(rf"({_MANAGERS})@(\d+\.\d+\.\d+)", text(manifest, "packageManager"), re.ASCII)
    lock = tree.uses(folder, *(k for k, v in _LOCKS.items() if not named or v == named[1]))
    manager, version = named.groups() if named else (_LOCKS.get(lock, "npm"), "")
    head = tree.text(join(folder, lock)) if lock in ("pnpm-lock.yaml", "yarn.lock") else ""
    if manager == "npm":
        loose = "npm install --no-save --include=dev"
        first = "npm ci --include=dev" if lock else loose
        # A package's own script may want a download, such as a browser, that no test needs.
        lenient = f"{loose} --legacy-peer-deps"
        return manager, "", f"{first} ||\n  {lenient} ||\n  {lenient} --ignore-scripts"
    if manager == "pnpm":
        written = re.search(r"lockfileVersion: '?(\d+)", head)
        version = version or _PNPM_FOR_LOCK.get(written[1] if written else "", "10")
        frozen = "pnpm install --frozen-lockfile || " if lock == "pnpm-lock.yaml" else ""
        loose = "pnpm install --no-lockfile --config.confirmModulesPurge=false"
        return manager, version, frozen + loose
    if manager == "bun":
        return manager, version, "bun install --no-save"
    if not _is_berry(tree, folder, version, head):
        return manager, version or "1", "yarn install --pure-lockfile --production=false"
    version = version or ("3" if re.search(r"__metadata:\s+version: [4-6]\b", head) else "4")
    return manager, version, "yarn install --immutable" if lock == "yarn.lock" else "yarn install"


def _is_berry(tree: Tree, folder: str, version: str, lock_head: str) -> bool:
    if version:
        return not version.startswith("1.")
    return "__metadata" in lock_head or join(folder, ".yarnrc.yml") in tree


def _checks(
    tree: Tree, folder: str, inner: list[str], manager: str, ci: list[Command]
) -> list[str]:
    scripts = table(manifest_of(tree, folder), "scripts")
    in_ci = unique(name for each in ci if (name := _script_run_by(each)) in scripts)
    # Without CI, some runners wait for files to change.
    run = f"CI=true {manager} run"

    def built(wanted: list[str], test: str = "") -> str:
        if "build" in (in_ci[: in_ci.index(test)] if test in in_ci else in_ci):
            return f"{run} build && "
        if test and re.search(r"\bbuild\b", f"{text(scripts, test)} {text(scripts, f'pre{test}')}"):
            return ""
        needed = with_dependencies(tree, wanted, inner)
        return builds(tree, folder, needed, run, guess=not any("test" in x for x in in_ci))

    names = {each: _test_script(table(manifest_of(tree, each), "scripts"), []) for each in inner}
    tested = [each for each in inner if names[each]]
    name = _test_script(scripts, in_ci)
    if name and (tested or not inner or not _DELEGATES.search(text(scripts, name))):
        return [f"{built([*inner, folder], name)}{run} {shlex.quote(name)}"]
    if left := tested[MAX_MEMBER_CHECKS:]:
        tree.missing.append(f"The tests of {left[0]} and later workspace members are not run.")
    return [
        built([each, folder])
        + in_folder(relpath(f"/{each}", f"/{folder}"), f"{run} {shlex.quote(names[each])}")
        for each in tested[:MAX_MEMBER_CHECKS]
    ]


def _script_run_by(command: Command) -> str:
    words = [word for word in command.words[1:] if word != "run" and not word.startswith("-")]
    return words[0] if words and command.starts(_MANAGERS) else ""


def _test_script(scripts: dict[str, Any], in_ci: list[str]) -> str:
    tests = [name for name in in_ci if "test" in name and not _NOT_UNIT_TESTS.search(name)]
    tests.sort(key=lambda name: name != "test")
    names = [*tests, "test", *_UNIT_SCRIPTS, "tests"]
    # A script that runs many others often has one that needs the network, and stops at it.
    broad = _RUNS_MANY.search(text(scripts, "test")) or _BROWSER.search(text(scripts, names[0]))
    for name in [*_UNIT_SCRIPTS, *names] if broad else names:
        script = text(scripts, name)
        if not (_PLACEHOLDER.fullmatch(script) or _IN_BROWSER.match(script)):
            return name
    return ""
