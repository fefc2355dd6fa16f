"""Reads what detection needs of a commit: every path, and the text of the few that matter."""

import re
from collections.abc import Mapping
from pathlib import Path

from agent_worker.lib.decoding import decode
from agent_worker.workspace.blobs import open_blobs
from agent_worker.workspace.git import git

Files = Mapping[str, str | None]
"""Each file's text by its path: empty if it does not matter, and None if it is too large."""

MAX_PATH = 1024
MAX_FILE_BYTES = 256 * 1024
MAX_TOTAL_BYTES = 2 * 1024**2
MAX_LOCK_BYTES = 16 * 1024**2
LOCK_HEAD_BYTES = 256
MAX_SCRIPT_BYTES = 4096

_READ = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|(tox|\.?pytest)\.ini|(tox|hatch)\.toml|Pipfile"
    r"|[^/]*requirements([^/]*|/[^/]+)\.(txt|in)|package\.json|pnpm-workspace\.yaml"
    r"|go\.mod|Cargo\.toml|rust-toolchain(\.toml)?|pom\.xml|build\.gradle(\.kts)?"
    r"|Gemfile|[^/]+\.gemspec|(GNUm|M|m)akefile|\.nvmrc|\.(python|node|go|ruby|java)-version"
    r"|\.tool-versions|\.?mise\.toml|\.?devcontainer\.json|(docker-)?compose[^/]*\.ya?ml)$"
    r"|^(\.(github|gitea|forgejo)/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml)$"
)
# The first lines of these say which version of the package manager wrote them.
_READ_HEAD = re.compile(r"(^|/)(pnpm-lock\.yaml|yarn\.lock)$")
_SCRIPT = re.compile(r"(^|/)(scripts?|\.?ci)/[^/]+\.sh$|^[^/]+\.sh$")
_SIDE_FOLDER = re.compile(
    r"(?i)(^|/)(_*(test[-_]?)?fixtures?_*|test[-_]?data|examples?|samples?|demos?|docs?(_src)?"
    r"|vendor(ed)?|_vendor|third[-_]?party|node_modules|site-packages|\.?venv|templates?"
    r"|bench(es|marks?)?|fuzz|playgrounds?|[^/]*\{\{[^/]*)/"
)


def side_folder(path: str) -> str:
    """Returns the folder of examples, fixtures, docs or others' code that holds a path, or ""."""
    found = _SIDE_FOLDER.search(path)
    return path[: found.end() - 1] if found else ""


def read_files(mirror: Path, commit: str) -> Files:
    """Lists a commit's files and reads those that matter, nearest the root first."""
    listing = git(mirror, "ls-tree", "-r", "-l", "-z", commit) if commit else b""
    entries = re.findall(r"(\d+) blob (\w+) +(\d+)\t([^\0]+)\0", listing.decode(errors="replace"))
    entries = [entry for entry in entries if len(entry[3]) <= MAX_PATH]
    files: dict[str, str | None] = {path: "" for *_, path in entries}
    wanted, left, left_for_locks = {}, MAX_TOTAL_BYTES, MAX_LOCK_BYTES
    entries.sort(key=lambda entry: (entry[3].endswith(".sh"), entry[3].count("/")))
    for mode, blob, digits, path in entries:
        size, is_lock = int(digits), _READ_HEAD.search(path)
        is_script = _SCRIPT.search(path) and size <= min(MAX_SCRIPT_BYTES, left)
        if (
            mode == "120000"
            or not (is_lock or is_script or _READ.search(path))
            or side_folder(path)
        ):
            continue
        if is_lock:
            if size <= left_for_locks:
                wanted[path] = blob, min(size, LOCK_HEAD_BYTES)
                left_for_locks -= size
        elif size <= min(MAX_FILE_BYTES, left):
            wanted[path] = blob, size
            left -= size
        else:
            files[path] = None
    if wanted:
        blobs = open_blobs(mirror, [blob for blob, _ in wanted.values()])
        for (path, (_, size)), (file, _) in zip(wanted.items(), blobs, strict=True):
            files[path] = decode(file.read(size))
    return files
