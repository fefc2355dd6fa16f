"""Keeps secrets out of diffs, and keeps their placeholders from replacing real text.

Files are compared by how often a text occurs in them, so a secret that the repository already had
may move, and its line may be edited.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from agent_worker.errors import TreadleError
from agent_worker.lib.masking import Masker
from agent_worker.workspace.blobs import open_blobs
from agent_worker.workspace.commits import Commits
from agent_worker.workspace.parts import readable

_READ_BYTES = 1024**2

Counts = dict[str, Counter[str]]
"""For each path, how often each text occurs in that file."""


class Leak(TreadleError):
    def __init__(self, finding: str, remedy: str) -> None:
        super().__init__(
            f"{finding}, so the changes are refused. They are still in the workspace: ask the "
            f"agent to {remedy}."
        )
        self.finding = finding


class Repair(NamedTuple):
    path: str
    placeholder: str
    text: str
    """What the repository had in its place."""


def check_changes(
    commits: Commits, trees: Iterable[tuple[str, str]], masker: Masker, *, may_repair: bool = True
) -> list[Repair]:
    """Returns the placeholders to repair. Raises Leak for one that it cannot repair."""
    secrets, placeholders = masker.secrets(), masker.placeholders()
    if not (texts := {*placeholders, *chain(*placeholders.values())}):
        return []
    trees = list(trees)
    new = _count_changed(commits, trees, texts)
    if not any(new.values()):
        return []
    old = _count_changed(commits, [(b, a) for a, b in trees], texts)
    growth: Counter[str] = Counter()
    for counts in new.values():
        growth.update(counts)
    for counts in old.values():
        growth.subtract(counts)
    repairs = []
    for path, counts in new.items():
        had = old.get(path, Counter())
        shown = readable(path)
        for text in (each for each in counts - had if growth[each] > 0):
            if text in secrets:
                raise Leak(f"{shown} holds the secret {secrets[text]}", "take it out")
            if text not in placeholders:
                continue
            lost = [each for each in placeholders[text] if growth[each] <= -growth[text]]
            real = _original([each for each in lost if had[each] > counts[each]] or lost)
            if had[text] or not (real and may_repair):
                raise Leak(
                    f"{shown} holds {text}, which only stands for a value",
                    "restore the real text from git, or to read it from a variable",
                )
            repairs.append(Repair(path, text, real))
    return repairs


def _original(candidates: list[str]) -> str:
    """Returns the text that was masked, or nothing if it could have been any of several."""
    longest = max(candidates, key=len, default="")
    return longest if all(each in longest for each in candidates) else ""


def _count_changed(
    commits: Commits, trees: list[tuple[str, str]], texts: Collection[str]
) -> Counts:
    """Counts the texts in the path and the new content of each changed file."""
    changed = {p: e for a, b in trees for p, e in commits.differences(a, b).items()}
    blobs = {p: e.blob for p, e in changed.items() if e.mode not in ("000000", "160000")}
    return _count_in_blobs(commits.folder, blobs, texts)


def _count_in_blobs(repository: Path, blobs: Mapping[str, str], texts: Collection[str]) -> Counts:
    wanted = {text: text.encode() for text in texts}
    return {
        path: +_count(file, size, os.fsencode(path) + b"\0", wanted)
        for path, (file, size) in zip(blobs, open_blobs(repository, blobs.values()), strict=True)
    }


def _count(file: IO[bytes], size: int, start: bytes, wanted: Mapping[str, bytes]) -> Counter[str]:
    counts = Counter({text: start.count(data) for text, data in wanted.items()})
    overlap, tail = max(map(len, wanted.values())), b""
    while size:
        piece = tail + file.read(min(size, _READ_BYTES))
        size -= len(piece) - len(tail)
        counts.update({text: piece.count(data) - tail.count(data) for text, data in wanted.items()})
        tail = piece[-overlap:]
    return counts
