"""Works out what a review has to read, and cuts that into pages with line numbers."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from agent_worker.lib.text import clean_text
from agent_worker.workspace.commits import Commits
from agent_worker.workspace.diff import FileDiff, split_patch
from agent_worker.workspace.git import GitError, git
from agent_worker.workspace.parts import readable

MAX_DIFF_BYTES = 32 * 1024**2
MAX_FILE_BYTES = 16 * 1024**2
_DIFF = ("diff-tree", "-r", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv")
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_HUNK = re.compile(r"@@ -\S+ \+(\d+)")


class Page(NamedTuple):
    text: str
    paths: list[str]


class Versions(NamedTuple):
    """A change, from its merge base to its head."""

    base: str
    head: str


def files_between(repository: Commits, old: str, new: str) -> list[FileDiff]:
    try:
        patch = git(repository.folder, *_DIFF, old, new, timeout=300, limit=MAX_DIFF_BYTES)
    except GitError as error:
        raise GitError(f"The diff cannot be reviewed: {error}. Split the change.") from None
    return split_patch(patch)


def new_since(
    repository: Commits, earlier: Versions, now: Versions, unread: Collection[str]
) -> list[FileDiff]:
    """Returns what the change has gained or lost since an earlier version of it.

    That version is first moved to today's base, so that a rebase or a merge brings nothing new.
    A file that conflicts in that move is given whole, and so is one that was `unread` then,
    under whatever name, or was binary.
    """
    moved, whole = earlier.head, set(unread)
    if earlier.base != now.base:
        moved, conflicts = repository.merge(earlier.base, earlier.head, now.base)
        whole.update(map(readable, conflicts))
    news = files_between(repository, repository.tree_of(moved), repository.tree_of(now.head))
    whole.update(each.path for each in news if each.old_path in whole or is_binary(each))
    again = [each for each in files_between(repository, *now) if each.path in whole]
    return [*(each for each in news if each.path not in whole), *again]


def is_binary(file: FileDiff) -> bool:
    """Says whether the content has changed in a way that the diff does not show."""
    blobs = (each for each in (file.blob, file.old_blob) if each.strip("0"))
    return not file.body and any(not _EMPTY_BLOB.startswith(each) for each in blobs)


def paginate(files: Sequence[FileDiff], size: int, mask: Callable[[str], str]) -> list[Page]:
    """Fills pages of about `size` characters. Files that need several come last."""
    pages: list[Page] = []
    for file in sorted(files, key=lambda each: len(each.body) > size):
        heading = mask(_heading(file))
        for number, piece in enumerate(_pieces(mask(_numbered(file)), size)):
            text = f"{heading}{', continued' if number else ''}\n{piece}"
            if pages and len(pages[-1].text) + len(text) <= size:
                pages[-1] = Page(f"{pages[-1].text}\n{text}", [*pages[-1].paths, file.path])
            else:
                pages.append(Page(text, [file.path]))
    return pages


def lines_of(repository: Commits, commit: str, path: str) -> list[str] | None:
    """Returns a file's lines as git counts them, or None if the commit has no such file."""
    try:
        name = f"{commit}:{path}"
        content = git(repository.folder, "cat-file", "blob", name, limit=MAX_FILE_BYTES)
    except GitError:
        return None
    return content.decode(errors="replace").removesuffix("\n").split("\n")


def has_path(repository: Commits, commit: str, path: str) -> bool:
    asked = os.fsencode(f"{commit}:{path}\n")
    found = git(repository.folder, "cat-file", "--batch-check", stdin=asked)
    return not found.endswith(b" missing\n")


def _heading(file: FileDiff) -> str:
    facts = [f"renamed from {file.old_path!r}" if file.change == "renamed" else file.change]
    if file.new_mode:
        facts.append(f"mode {file.new_mode}")
    if is_binary(file):
        facts.append("binary, not shown")
    return f"=== {file.path if file.path.isprintable() else repr(file.path)} ({', '.join(facts)})"


def _numbered(file: FileDiff) -> str:
    """Puts the new file's line number before each line that it has, as models count badly."""
    lines, number = [], 0
    for line in file.body.decode(errors="replace").split("\n")[:-1]:
        if start := _HUNK.match(line):
            number = int(start[1])
            lines.append(line)
        elif line.startswith(("-", "\\")):
            lines.append(f"{'':>5} {line}")
        else:
            lines.append(f"{number:>5} {line}")
            number += 1
    return clean_text("".join(f"{line}\n" for line in lines))


def _pieces(text: str, size: int) -> Iterator[str]:
    start = 0
    while len(text) - start > size:
        end = text.rfind("\n", start, start + size) + 1 or start + size
        yield text[start:end]
        start = end
    yield text[start:]
