"""Finds the builds that must come before a Node project's tests, so that these see a change."""

import re
from posixpath import join, relpath
from typing import Any

from agent_worker.environment.detection.commands import within
from agent_worker.environment.detection.project import in_folder
from agent_worker.environment.detection.tree import Tree
from agent_worker.environment.detection.values import table, text

MAX_BUILDS = 20
_INSTALL_HOOKS = ("prepare", "postinstall", "install", "prepublish")
_BUILDS = re.compile(
    r"\b(build|compile|bundle|make|tsc|tsup|tsdown|tshy|babel|swc|rollup|webpack|(es|un)build"
    r"|microbundle|rebuild|generate)\b"
)


def manifest_of(tree: Tree, folder: str) -> dict[str, Any]:
    return tree.json(join(folder, "package.json"))


def dependencies(manifest: dict[str, Any]) -> list[str]:
    return [*table(manifest, "dependencies"), *table(manifest, "devDependencies")]


def builds(tree: Tree, root: str, folders: list[str], run: str, *, guess: bool) -> str:
    """Returns the start of a check that builds these packages, in this order.

    What an install builds is cached with the setup, so it is always built again. With `guess`, so
    is a package whose entry point is not in the repository.
    """
    scripts = {each: name for each in folders if (name := _build_script(tree, each, guess))}
    if scripts.keys() - {root} and text(manifest_of(tree, root), "scripts", "build"):
        # A workspace's own script knows how to build its members.
        scripts = {root: "build"}
    if len(scripts) > MAX_BUILDS:
        tree.missing.append(f"Only {MAX_BUILDS} workspace members are built before the tests.")
    return "".join(
        f"{run} {name} && "
        if each == root
        else f"({in_folder(relpath(f'/{each}', f'/{root}'), f'{run} {name}')}) && "
        for each, name in list(scripts.items())[:MAX_BUILDS]
    )


def with_dependencies(tree: Tree, wanted: list[str], members: list[str]) -> list[str]:
    """Lists these folders, each after the workspace's members that it depends on."""
    named = {text(manifest_of(tree, each), "name"): each for each in members}
    ordered: list[str] = []
    seen = set()

    def visit(folder: str) -> None:
        if folder not in seen:
            seen.add(folder)
            for name in dependencies(manifest_of(tree, folder)):
                if name in named:
                    visit(named[name])
            ordered.append(folder)

    for folder in wanted:
        visit(folder)
    return ordered


def _build_script(tree: Tree, folder: str, guess: bool) -> str:
    manifest = manifest_of(tree, folder)
    scripts, is_built = table(manifest, "scripts"), _has_built_entry(tree, folder, manifest)
    hooks = [name for name in _INSTALL_HOOKS if text(scripts, name)]
    building = [name for name in hooks if _BUILDS.search(text(scripts, name))]
    if text(scripts, "build"):
        if any(re.search(r"\bbuild\b(?!:)", text(scripts, name)) for name in building):
            return "build"
        if is_built and not building and (guess or hooks):
            return "build"
    if building:
        return building[0]
    return hooks[0] if hooks and is_built else ""


def _has_built_entry(tree: Tree, folder: str, manifest: dict[str, Any]) -> bool:
    entry = manifest.get("main") or manifest.get("exports")
    while isinstance(entry, dict):
        entry = next((v for k, v in entry.items() if k not in ("types", "./package.json")), None)
    if not text(entry) or "*" in text(entry):
        return False
    path = within(folder, text(entry))
    return not (path in tree or f"{path}.js" in tree or tree.below(path))
