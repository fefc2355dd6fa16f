"""Finds or installs each language and package manager, in the version that the host planned."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

from agent_worker.environment.guest.toolbox import Failed, Toolbox, dotted, run, say, version_in

MACHINE = os.uname().machine


def find(tool: dict[str, Any]) -> list[int] | None:
    """Returns the version that a command gets, or None if it is missing or incomplete."""
    # Shims such as pyenv's choose by the project's files, which is what a command would meet.
    # A package manager would download the version that those files name.
    folder = "/" if tool["language"] else "."
    try:
        printed = run("sh", "-c", tool["probe"], cwd=folder, env={"COREPACK_ENABLE_NETWORK": "0"})
    except Failed:
        return None
    return version_in(printed.replace("javac 1.8.0_", "javac 8.0."))


def install(box: Toolbox, tool: dict[str, Any], low: list[int], high: list[int]) -> None:
    prefix, package = box.folder / tool["name"], tool["package"]
    bounds = [f">={dotted(low)}", f"<{dotted(high)}"]
    spec = package + ",".join(bounds)
    shutil.rmtree(prefix, ignore_errors=True)
    if tool["source"] == "conda":
        box.from_conda(prefix, spec, *(each.format(machine=MACHINE) for each in tool["extras"]))
        shutil.rmtree(prefix / "share/doc", ignore_errors=True)  # Half of Rust's size.
    elif tool["source"] == "pip":
        run(*new_environment(prefix), "install", "--quiet", "--no-cache-dir", spec)
    elif tool["source"] == "npm":
        package = "@yarnpkg/cli-dist" if package == "yarn" and low[0] >= 2 else package
        options = ["--global", f"--prefix={prefix}", f"--cache={box.scratch}/npm", "--no-audit"]
        run("npm", "install", *options, f"{package}@{' '.join(bounds)}")
    else:
        raise Failed(f"{tool['title']} comes with its language, in one version.")
    # Only these, since a manager's folder can hold a Python of its own.
    for name in tool["programs"]:
        if (prefix / "bin" / name).exists():
            box.link(prefix / "bin" / name)
    if not tool["language"]:
        box.add_to_path(prefix / "bin")
    if shutil.which("gcc"):
        use_systems_compiler(box, tool["name"])


def new_environment(prefix: Path) -> list[str]:
    """Makes a virtual environment, and returns the command of a pip that installs in it."""
    python = str(prefix / "bin/python")
    run("python3", "-m", "venv", "--without-pip", prefix)
    borrowed = ["python3", "-m", "pip", "--python", python]  # Seconds quicker than its own.
    try:
        run(*borrowed, "--version")
    except Failed:  # There is no pip, or one older than 22.3.
        run(python, "-m", "ensurepip")
        return [python, "-m", "pip"]
    return borrowed


def use_systems_compiler(box: Toolbox, name: str) -> None:
    """Makes cgo and native gems work. conda-forge's builds expect its own compiler, or none."""
    if name == "go":
        with (box.folder / "go/go/go.env").open("a") as defaults:
            defaults.write("\nCGO_ENABLED=1\nCC=gcc\nCXX=g++\n")
    elif name == "ruby":
        for program in ("cc", "c++", "gcc", "g++", "ar", "ld", "nm", "ranlib", "strip"):
            found = shutil.which(program)
            if found:
                box.link(Path(found), f"{MACHINE}-conda-linux-gnu-{program}")


def provide(box: Toolbox, tool: dict[str, Any]) -> list[int]:
    """Follows the plan, whose first step is what was asked, until one step gives a version."""
    own, cause = find(tool), ""
    for step in tool["plan"]:
        if own and any(low <= own < high for low, high in step["accept"]):
            return own
        for low, high in step["install"]:
            say(f"Installing {tool['title']}, for {step['purpose']}")
            try:
                install(box, tool, low, high)
                version = find(tool)
                if version and low <= version < high:
                    return version
                raise Failed(run("sh", "-c", tool["probe"]))
            except Failed as error:
                shutil.rmtree(box.folder / tool["name"], ignore_errors=True)
                say("That failed." if str(error) == cause else f"That failed: {error}")
                cause = str(error)
        own = find(tool)
    raise Failed(f"The sandbox has no {tool['title']}, and it could not be installed.")


def set_up(tools: str, channel: str, wanted: list[dict[str, Any]]) -> None:
    with Toolbox(tools, channel) as box:
        for tool in wanted:
            if not tool["language"] and (box.folder / tool["name"]).exists():
                box.add_to_path(box.folder / tool["name"] / "bin")
            if box.writable:
                version = provide(box, tool)
                box.record(tool["name"], tool["title"], version)
                fits = any(low <= version < high for low, high in tool["fitting"])
                say(f"{tool['title']} {dotted(version)}{tool['if_fits' if fits else 'if_not']}")
