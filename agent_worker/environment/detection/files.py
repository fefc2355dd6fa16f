"""Reads what detection needs of a commit: every path, and the text of the few that matter."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path

from agent_worker.workspace.blobs import open_blobs
from agent_worker.workspace.git import git

Files = Mapping[str, str]
"""Each file's text by its path. It is empty for a file that is not read."""

MAX_FILE_BYTES = 256 * 1024
MAX_TOTAL_BYTES = 2 * 1024**2

_READ = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|(tox|pytest)\.ini|(tox|hatch)\.toml|Pipfile"
    r"|[^/]*requirements([^/]*|/[^/]+)\.(txt|in)|package\.json|pnpm-workspace\.yaml"
    r"|go\.(mod|work)|Cargo\.toml|rust-toolchain(\.toml)?|pom\.xml|(build|settings)\.gradle(\.kts)?"
    r"|Gemfile|[^/]+\.gemspec|Rakefile|(GNUm|M|m)akefile|\.nvmrc|\.(python|node|go|ruby|java)-version"
    r"|\.tool-versions|\.?mise\.toml|\.?devcontainer\.json|(docker-)?compose[^/]*\.ya?ml)$"
    r"|^(\.(github|gitea|forgejo)/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml)$"
)


def read_files(mirror: Path, commit: str) -> Files:
    """Lists a commit's files and reads those that matter, nearest the root first."""
    listing = git(mirror, "ls-tree", "-r", "-l", "-z", commit) if commit else b""
    entries = re.findall(r"(\d+) blob (\w+) +(\d+)\t([^\0]+)\0", listing.decode(errors="replace"))
    files = {path: "" for *_, path in entries}
    wanted, left = {}, MAX_TOTAL_BYTES
    for mode, blob, size, path in sorted(entries, key=lambda entry: entry[3].count("/")):
        if mode != "120000" and _READ.search(path) and int(size) <= min(MAX_FILE_BYTES, left):
            wanted[path] = blob
            left -= int(size)
    if wanted:
        blobs = open_blobs(mirror, list(wanted.values()))
        for path, (file, size) in zip(wanted, blobs, strict=True):
            files[path] = _text(file.read(size))
    return files


def _text(data: bytes) -> str:
    # `pip freeze >requirements.txt` writes UTF-16 in PowerShell.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", "replace")
