"""Reads what a tree says about things that lie outside it: submodules and LFS objects."""

import hashlib
import os
import re
import tempfile
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agent_worker.workspace.blobs import read_small_blobs
from agent_worker.workspace.git import GitError, git

_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize (\d+)\n"
)
_MAX_POINTER_BYTES = 200


class Pointer(NamedTuple):
    oid: str
    size: int

    @classmethod
    def to(cls, content: bytes) -> "Pointer":
        return cls(hashlib.sha256(content).hexdigest(), len(content))

    def text(self) -> bytes:
        version = "version https://git-lfs.github.com/spec/v1"
        return f"{version}\noid sha256:{self.oid}\nsize {self.size}\n".encode()

    @property
    def place(self) -> str:
        """Returns the object's path in a store, as git-lfs lays it out."""
        return f"{self.oid[:2]}/{self.oid[2:4]}/{self.oid}"


class Submodule(NamedTuple):
    path: str
    commit: str
    name: str
    url: str
    """Empty if .gitmodules does not list it."""
    wanted: bool


class Tree:
    def __init__(self, repository: Path, name: str) -> None:
        self._repository, self._name = repository, name

    @cached_property
    def _entries(self) -> list[tuple[str, str, str]]:
        """Lists the mode, object id and path of each entry."""
        listed = os.fsdecode(git(self._repository, "ls-tree", "-r", "-z", self._name))
        return re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)\0", listed)

    @cached_property
    def _files(self) -> dict[str, str]:
        return {path: name for mode, name, path in self._entries if mode.startswith("100")}

    def settings(self, path: str) -> dict[str, str]:
        """Reads a file in git's configuration format. A missing or damaged one is empty."""
        if path not in self._files:
            return {}
        read = ["config", "--no-includes", "-z", "--list", "--blob", self._files[path]]
        try:
            listed = os.fsdecode(git(self._repository, *read))
        except GitError:
            return {}
        return dict(re.findall(r"([^\n\0]+)\n([^\0]*)\0", listed))

    def text(self, pattern: str) -> str:
        """Returns the text of the first file whose whole path matches, or an empty string."""
        blob = next((n for path, n in self._files.items() if re.fullmatch(pattern, path)), None)
        content = git(self._repository, "cat-file", "blob", blob) if blob else b""
        return content.decode("utf-8-sig", "replace")

    def lfs_server(self) -> str:
        """Returns the LFS server that .lfsconfig names, or an empty string."""
        settings = self.settings(".lfsconfig")
        return settings.get("lfs.url") or settings.get("remote.origin.lfsurl", "")

    def pins(self) -> dict[str, str]:
        return {path: commit for mode, commit, path in self._entries if mode == "160000"}

    def submodules(self) -> list[Submodule]:
        settings = self.settings(".gitmodules")
        names = {
            path.rstrip("/"): key.removeprefix("submodule.").removesuffix(".path")
            for key, path in settings.items()
            if key.endswith(".path")
        }
        found = []
        for path, commit in self.pins().items():
            name = names.get(path, path)
            url, update = (settings.get(f"submodule.{name}.{key}", "") for key in ("url", "update"))
            found.append(Submodule(path, commit, name, url, wanted=update != "none"))
        return found

    def pointers(self) -> dict[str, Pointer]:
        """Returns the LFS pointers by path, for the files that .gitattributes gives to LFS."""
        blobs = {path: self._files[path] for path in self.lfs_paths()}
        found = {
            name: Pointer(match[1].decode(), int(match[2]))
            for name, content in read_small_blobs(
                self._repository, blobs.values(), _MAX_POINTER_BYTES
            )
            if (match := _POINTER.fullmatch(content))
        }
        return {path: found[name] for path, name in blobs.items() if name in found}

    def lfs_paths(self) -> list[str]:
        rules = "".join(f"{n}\n" for p, n in self._files.items() if p.endswith(".gitattributes"))
        if not rules or b"filter=lfs" not in git(
            self._repository, "cat-file", "--batch", stdin=rules.encode()
        ):
            return []
        with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            git(self._repository, "read-tree", self._name, env=env)
            ask = ["check-attr", "--cached", "-z", "--stdin", "filter"]
            paths = os.fsencode("\0".join([*self._files, ""]))
            fields = os.fsdecode(git(self._repository, *ask, stdin=paths, env=env)).split("\0")
        pairs = zip(fields[::3], fields[2::3], strict=False)
        return [path for path, value in pairs if value == "lfs"]


def top_entries(repository: Path, tree: str) -> list[dict[str, str]]:
    """Lists a tree's own entries. Raises UnicodeDecodeError for a name that is not UTF-8."""
    listed = git(repository, "ls-tree", "-z", tree).decode()
    entry = r"(?P<mode>\d+) (?P<type>\w+) (?P<sha>\w+)\t(?P<path>[^\0]+)\0"
    return [each.groupdict() for each in re.finditer(entry, listed)]
