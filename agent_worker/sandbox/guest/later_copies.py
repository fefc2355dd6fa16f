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
from pathlib import Path

MAX_CHARACTERS = 4 * 1024**2


def untracked_files(folders: list[str], names: set[str]) -> Iterator[Path]:
    """Leaves out the project's own files, which the author could copy from too."""
    listed = subprocess.check_output(["git", "ls-files", "-z"]).split(b"\0")
    tracked = {Path.cwd() / os.fsdecode(each) for each in listed}
    for folder in folders:
        for parent, _, files in os.walk(folder):
            paths = (Path(parent, name) for name in names.intersection(files))
            yield from (path for path in paths if path not in tracked)


def lines_of(path: Path) -> set[str]:
    try:
        if not path.is_file():  # Opening a pipe would never end.
            return set()
        with path.open(encoding="utf-8", errors="replace") as file:
            return {line.strip() for line in file.read(MAX_CHARACTERS).split("\n")}
    except OSError:
        return set()


def main() -> None:
    changed = [(Path(path).name, lines, new) for path, lines, new in json.load(sys.stdin)]
    found: set[str] = set()
    for path in untracked_files(sys.argv[1:], {name for name, _, _ in changed}):
        present = lines_of(path)
        for name, lines, new in changed:
            if name == path.name and 2 * len(present.intersection(lines)) > len(lines):
                found |= present.intersection(new)
    print(len(found))


if __name__ == "__main__":
    main()
