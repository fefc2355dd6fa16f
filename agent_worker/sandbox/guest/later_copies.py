"""Prints how many of a change's new lines are in copies of its files under some folders.

Run in the workspace as: python3 -c SOURCE FOLDER..., with JSON on standard input that has each
changed file's path, lines and new lines. A copy has the file's name and most of its lines.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

MAX_BYTES = 4 * 1024**2
ARCHIVES = (".whl", ".zip", ".body")
"""The last is a download in pip's cache."""


def candidates(folders: list[str], names: set[str]) -> Iterator[Path]:
    """Leaves out the project's own files, which the author could copy from too."""
    listed = subprocess.check_output(["git", "ls-files", "-z"]).split(b"\0")
    tracked = {Path.cwd() / os.fsdecode(each) for each in listed}
    for folder in folders:
        for parent, _, files in os.walk(folder):
            paths = (Path(parent, n) for n in files if n in names or n.endswith(ARCHIVES))
            yield from (path for path in paths if path not in tracked)


def contents(path: Path, names: set[str]) -> Iterator[tuple[str, bytes]]:
    """Yields the name and the content of the file, or of those in it that have one of the names."""
    with suppress(Exception):  # A broken archive can fail in many ways.
        if not path.is_file():  # Opening a pipe would never end.
            return
        if path.name in names:
            with path.open("rb") as file:
                yield path.name, file.read(MAX_BYTES)
            return
        with ZipFile(path) as archive:
            for member in archive.namelist():
                if (name := member.rpartition("/")[2]) in names:
                    with archive.open(member) as packed:
                        yield name, packed.read(MAX_BYTES)


def main() -> None:
    changed = [(Path(path).name, lines, new) for path, lines, new in json.load(sys.stdin)]
    names = {name for name, _, _ in changed}
    found: set[str] = set()
    for path in candidates(sys.argv[1:], names):
        for its_name, content in contents(path, names):
            present = {line.decode(errors="replace").strip() for line in content.splitlines()}
            for name, lines, new in changed:
                if name == its_name and 2 * len(present.intersection(lines)) > len(lines):
                    found |= present.intersection(new)
    print(len(found))


if __name__ == "__main__":
    main()
