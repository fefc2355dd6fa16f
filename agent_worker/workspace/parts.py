"""Gathers, on the host, what a checkout needs beside the mirror: submodules and LFS objects."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from agent_worker.lib.stop import Stop
from agent_worker.workspace.checkpoint import Checkpoint, SubmoduleState
from agent_worker.workspace.git import GitError
from agent_worker.workspace.lfs import Store
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.remote import Remote
from agent_worker.workspace.submodules import Routes
from agent_worker.workspace.trees import Pointer, Submodule, Tree

MAX_DEPTH = 8
MAX_SUBMODULES = 500
MAX_LFS_BYTES = 5 * 1024**3
MAX_NAMED = 20
_LEFT_EMPTY = "Submodules left empty"


@dataclass(frozen=True)
class FetchedSubmodule:
    parent: str
    """The folder of the repository that holds it: empty, or ending in a slash."""
    submodule: Submodule
    url: str
    mirror: Mirror
    also: list[str]
    """Other commits that it needs: the base's pin, and the one that saved work builds on."""

    @property
    def path(self) -> str:
        return self.parent + self.submodule.path


def readable(path: str) -> str:
    """Replaces the bytes of a name that are not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def name_some(paths: Sequence[str]) -> str:
    named = ", ".join(map(readable, paths[:MAX_NAMED]))
    return named + (f" and {len(paths) - MAX_NAMED} more" if paths[MAX_NAMED:] else "")


def submodule_mirror(parent: Mirror, remote: Remote) -> Mirror:
    key = hashlib.sha256(os.fsencode(remote.url)).hexdigest()[:16]
    return Mirror(parent.path.with_suffix(f".{key}.git"))


_tree_of = lru_cache(2)(Tree)
"""Tasks that start together have the same base commit, whose files are then listed once."""


class Parts:
    """Fetches a checkout's submodules and LFS objects, into caches named after the mirror."""

    def __init__(self, mirror: Mirror, routes: Routes, stop: Stop) -> None:
        self._mirror, self._routes, self._stop = mirror, routes, stop
        self.store = Store(mirror.path.with_suffix(".lfs"))
        self.objects: set[Pointer] = set()
        self.submodules: list[FetchedSubmodule] = []
        """The fetched submodules, each after the one that contains it."""
        self._lacks: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._submodules_seen = 0
        self._saved: dict[str, SubmoduleState] = {}

    def gather(self, remote: Remote, base: str, saved: Checkpoint | None) -> None:
        if not base:
            return
        start = _tree_of(self._mirror.path, base)
        if saved:
            self._saved = {each.path: each for each in saved.state.submodules}
            with saved.opened(self._mirror) as repository:
                self._gather(remote, start, Tree(repository, saved.state.tree), "", 0)
        else:
            self._gather(remote, start, start, "", 0)
        if self.objects:
            os.utime(self.store.folder)

    def give_up(self, fetched: FetchedSubmodule, why: str) -> None:
        self.submodules.remove(fetched)
        self._lacks[_LEFT_EMPTY, why].append(fetched.path)

    def notes(self) -> list[str]:
        return [f"{what}: {name_some(paths)}. {why}" for (what, why), paths in self._lacks.items()]

    def _gather(self, remote: Remote, base: Tree, now: Tree, folder: str, depth: int) -> None:
        """Fetches the LFS objects and submodules of one tree, recursively.

        Addresses come only from the base, since one that the agent wrote could leak data.
        """
        self._gather_objects(remote, base.lfs_server(), now.pointers(), folder)
        pins = now.pins()
        for submodule in base.submodules():
            if submodule.path not in pins:
                continue
            try:
                self._admit(submodule, depth)
                source, mirror = self._fetch(submodule, remote)
            except GitError as error:
                self._lacks[_LEFT_EMPTY, str(error)].append(folder + submodule.path)
                continue
            saved = self._saved.get(folder + submodule.path)
            also = [submodule.commit]
            if saved and saved.start and self._has(mirror, source, saved.start):
                also.append(saved.start)
            wanted = saved.since if saved and not saved.superseded else pins[submodule.path]
            if wanted == submodule.commit or self._has(mirror, source, wanted):
                submodule = submodule._replace(commit=wanted)
            elif not saved or saved.superseded:
                why = "Their remote lacks the commit that this task had moved them to."
                self._lacks["Submodules back at their pin", why].append(submodule.path)
            fetched = FetchedSubmodule(folder, submodule, source.url, mirror, also)
            self.submodules.append(fetched)
            tree = Tree(mirror.path, submodule.commit)
            try:
                self._gather(source, tree, tree, f"{fetched.path}/", depth + 1)
            except GitError as error:
                self.give_up(fetched, str(error))

    def _has(self, mirror: Mirror, source: Remote, commit: str) -> bool:
        """Says whether the mirror has the commit, after an update if needed.

        It never asks the remote for the commit by name, since the agent could have chosen that.
        """
        with suppress(GitError):
            if not mirror.has(commit):
                mirror.update(source, self._stop)
        return mirror.has(commit)

    def _admit(self, submodule: Submodule, depth: int) -> None:
        self._submodules_seen += 1
        if not submodule.wanted:
            raise GitError(".gitmodules says `update = none`.")
        if depth >= MAX_DEPTH or self._submodules_seen > MAX_SUBMODULES:
            raise GitError(f"Treadle fetches at most {MAX_SUBMODULES}, {MAX_DEPTH} levels deep.")

    def _fetch(self, submodule: Submodule, parent: Remote) -> tuple[Remote, Mirror]:
        failures = []
        for remote in self._routes.to(submodule, parent):
            mirror = submodule_mirror(self._mirror, remote)
            try:
                mirror.fetch_commit(remote, submodule.commit, self._stop)
            except GitError as error:
                failures.append(error)
            else:
                os.utime(mirror.path)
                return remote, mirror
        raise failures[0]

    def _gather_objects(
        self, remote: Remote, server: str, pointers: dict[str, Pointer], folder: str
    ) -> None:
        room = MAX_LFS_BYTES - sum(pointer.size for pointer in self.objects)
        wanted, missing = set(), {}
        for pointer in sorted(set(pointers.values()) - self.objects, key=lambda each: each.size):
            if (room := room - pointer.size) >= 0:
                wanted.add(pointer)
            else:
                missing[pointer] = f"A task gets at most {MAX_LFS_BYTES // 1024**3} GB of them."
        missing |= self.store.fetch(wanted, remote, server, self._stop)
        self.objects |= wanted - missing.keys()
        for path, pointer in pointers.items():
            if pointer in missing:
                self._lacks["LFS files left as pointers", missing[pointer]].append(folder + path)
