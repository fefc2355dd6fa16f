"""Looks at what a setup has left in a fresh sandbox, and can then wreck the sources there.

Run in the workspace as: python3 -c SOURCE STATE ACTION, with JSON on standard input.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SMALL_BYTES = 4096
# Made by virtualenv, uv and setuptools for an environment, and listed in no package's RECORD.
_UNLISTED = ("__pycache__", "_virtualenv.py", "_virtualenv.pth", "easy-install.pth")
# These come with Python, and a distribution may have patched them without updating RECORD.
_BUNDLED = ("pip-", "setuptools-")
_METADATA = (".dist-info", ".egg-info", ".egg-link", ".egg")


def git(*options: str) -> list[str]:
    """Lists files by Treadle's own index, which the setup cannot have changed."""
    env = {"PATH": os.environ["PATH"], "GIT_DIR": f"{sys.argv[1]}/git", "GIT_WORK_TREE": "."}
    listed = subprocess.check_output(["git", "ls-files", "-z", *options], env=env)
    return [os.fsdecode(name) for name in listed.split(b"\0") if name]


def site_folders() -> list[Path]:
    places = (
        (Path.home(), ".venv"),
        (Path.home(), ".local"),
        (Path.cwd(), "*"),
        (Path.cwd(), "*/*"),
    )
    return [site for root, env in places for site in root.glob(f"{env}/lib/python*/site-packages")]


def is_altered(path: Path, recorded: str) -> bool:
    algorithm, _, digest = recorded.partition("=")
    if not (digest and path.is_file()):
        return False
    found = hashlib.new(algorithm, path.read_bytes()).digest()
    return base64.urlsafe_b64encode(found).decode().rstrip("=") != digest.rstrip("=")


def handmade(site: Path) -> Iterator[Path]:
    """Yields the modules that no package installed, and packages' code that has changed since."""
    owned = set(_UNLISTED)
    hashes: dict[str, list[str]] = {}
    for record in site.glob("*.dist-info/RECORD"):
        for name, recorded, *_ in filter(None, csv.reader(record.read_text("utf-8").splitlines())):
            owned.add(name.partition("/")[0])
            is_code = name.endswith((".py", ".pth")) or "/bin/" in name
            if is_code and not record.parent.name.startswith(_BUNDLED):
                hashes.setdefault(name, []).append(recorded)
    for listing in site.glob("*.egg-info/top_level.txt"):
        owned.update(name + end for name in listing.read_text().split() for end in ("", ".py"))
    # Packages that share a file each record their own version of it.
    for name, versions in hashes.items():
        if all(is_altered(site / name, each) for each in versions):
            yield site / name
    yield from (p for p in site.iterdir() if p.name not in owned and p.suffix not in _METADATA)


def copies(site: Path) -> Iterator[str]:
    """Yields the packages that were copied out of the workspace, and so would not follow it."""
    for file in site.glob("*.dist-info/direct_url.json"):
        origin = json.loads(file.read_text("utf-8"))
        is_ours = f"{origin['url']}/".startswith(f"{Path.cwd().as_uri()}/")
        if is_ours and "dir_info" in origin and not origin["dir_info"].get("editable"):
            yield file.parent.name.partition("-")[0]


def small_programs(path: str) -> dict[str, str]:
    """Returns the text of the short scripts that a setup can have put on the PATH."""
    ours = (f"{Path.home()}/", f"{Path.cwd()}/")
    folders = [Path(each) for each in path.split(":") if f"{each}/".startswith(ours)]
    folders += [*Path.cwd().glob("node_modules/.bin"), *Path.cwd().glob("*/node_modules/.bin")]
    files = (file for folder in folders for file in folder.glob("*") if file.is_file())
    runnable = (file for file in files if os.access(file, os.X_OK))
    small = (file for file in runnable if file.stat().st_size <= SMALL_BYTES)
    return {str(file): file.read_text("utf-8", "replace") for file in small}


def look() -> dict[str, Any]:
    sites = site_folders()
    return {
        "tracked": git(),
        "added": git("--others", "--directory"),
        "handmade": [os.path.normpath(file) for site in sites for file in handmade(site)],
        "copies": [name for site in sites for name in copies(site)],
        "programs": small_programs(os.environ["SANDBOX_PATH"]),
    }


def built(sources: str) -> list[str]:
    """Returns the tracked files, if the setup has built source files or installed a copy."""
    dependencies = [f"--exclude={name}" for name in ("node_modules", ".venv", "venv", "vendor")]
    has_built = any(re.search(sources, name) for name in git("--others", *dependencies))
    has_copied = any(name for site in site_folders() for name in copies(site))
    return git() if has_built or has_copied else []


def wreck(files: list[str], text: str) -> None:
    for file in map(Path, files):
        if file.is_file() and not file.is_symlink():
            file.write_text(text)


if __name__ == "__main__":
    action: Any = {"look": look, "built": built, "wreck": wreck}[sys.argv[2]]
    json.dump(action(**json.load(sys.stdin)), sys.stdout)
