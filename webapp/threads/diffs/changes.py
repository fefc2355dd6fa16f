"""A thread's diff, whole or of one turn, as the files of the changes pane."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple
from zlib import crc32

from django.utils.functional import cached_property

from agent_worker.lib.masking import Masker
from agent_worker.workspace.diff import FileDiff
from agent_worker.workspace.interdiff import between
from webapp.threads.diffs.stored_diff import path_key
from webapp.threads.models import Job, Thread
from webapp.threads.record import masker_for
from webapp.threads.render.diff_rows import Row, rows_of, side_by_side

# What lies past these is in the downloaded patch only.
MAX_FILES = 1000
MAX_FILE_BYTES = 400_000
MAX_FILE_ROWS = 10_000

LARGE_ROWS = 500
ROWS_AT_ONCE = 800
TURNS_OFFERED = 50

_GENERATED_NAME = re.compile(
    r"(^|/)(node_modules|vendor|dist|__generated__|__snapshots__)/|(^|/)go\.sum$"
    r"|[.-]lock(\.json|\.yaml)?$|\.(min\.js|min\.css|map|snap|pb\.go|g\.dart)$|_pb2\.pyi?$"
)
_GENERATED_MARK = re.compile(rb"@generated|[Gg]enerated .{0,100}DO NOT EDIT")


@dataclass
class ShownFile:
    diff: FileDiff
    inline: bool = False
    """Its lines come with the pane. Those of others are fetched when they come into view."""

    @cached_property
    def id(self) -> str:
        # A file that changes its type is in the diff twice, as deleted and as added.
        ending = "-deleted" if self.diff.change == "deleted" else ""
        return f"file-{path_key(self.diff.path)}{ending}"

    @cached_property
    def version(self) -> str:
        return str(crc32(self.diff.body))

    @cached_property
    def length(self) -> int:
        return self.diff.body.count(b"\n")

    @property
    def too_large(self) -> bool:
        return len(self.diff.body) > MAX_FILE_BYTES or self.length > MAX_FILE_ROWS

    @cached_property
    def folded_as(self) -> str:
        """Says why the file starts folded. It is empty if the file does not."""
        if _GENERATED_NAME.search(self.diff.path) or _GENERATED_MARK.search(self.diff.body[:500]):
            return "Generated"
        return "Large" if self.too_large or self.length > LARGE_ROWS else ""

    @cached_property
    def rows(self) -> list[Row]:
        return [] if self.too_large else rows_of(self.diff)

    @property
    def pairs(self) -> list[tuple[Row | None, Row | None]]:
        return side_by_side(self.rows)


class TurnChoice(NamedTuple):
    pk: int
    label: str


class Changes(NamedTuple):
    diffs: list[FileDiff]
    base_moved: bool = False
    """The turn merged its base branch, so these are all the changes as they then stood."""


def whole(thread: Thread, key: str = "") -> Changes:
    """Reads the thread's whole diff, or only the file whose path has this `key`."""
    if not thread.checkpoint:
        return Changes([])
    found = thread.stored_diff(thread.checkpoint).files([key] if key else None)
    return Changes(_masked(found, masker_for(thread)))


def of_turn(thread: Thread, turn: int, key: str = "") -> Changes:
    rows = thread.checkpoints.filter(turn__lte=turn).order_by("-turn")[:2]
    if not rows or rows[0].turn_id != turn:
        return Changes([])
    masker, stored, keys = masker_for(thread), [*map(thread.stored_diff, rows)], None
    if key:  # The two turns can have given one file different names.
        keys = {path_key(file.old_path) for each in stored for file in each.files([key])}
    later, *earlier = (_masked(each.files(keys), masker) for each in stored)
    if earlier and rows[0].base == rows[1].base:
        return Changes(between(earlier[0], later))
    return Changes(later, base_moved=bool(earlier))


def one_file(thread: Thread, turn: int | None, file_id: str) -> ShownFile | None:
    # A path with a secret in it is shown masked, and so is not found by its key.
    for key in (file_id.removeprefix("file-").removesuffix("-deleted"), ""):
        found = of_turn(thread, turn, key) if turn else whole(thread, key)
        if file := next((f for f in map(ShownFile, found.diffs) if f.id == file_id), None):
            return file
    return None


def at_path(thread: Thread, turn: int | None, path: str) -> list[FileDiff]:
    """Returns the diff of the file at this path, or else of the one that was renamed from it."""
    key = path_key(path)
    diffs = (of_turn(thread, turn, key) if turn else whole(thread, key)).diffs
    return [d for d in diffs if d.path == path] or [d for d in diffs if d.old_path == path]


def against_base(thread: Thread, turn: int, diff: FileDiff) -> FileDiff | None:
    """Returns all changes to a file of a turn's diff, as they stood after that turn."""
    stored = thread.stored_diff(thread.checkpoints.get(turn=turn))
    found = _masked(stored.files([path_key(diff.path)]), masker_for(thread))
    return next((each for each in found if each.path == diff.path), None)


def turn_choices(thread: Thread) -> list[TurnChoice]:
    """Lists the newest turns that recorded a new state of the files."""
    found, number = [], 0
    for pk, job, saved in thread.turns.order_by("pk").values_list("pk", "job", "checkpoint"):
        if job == Job.EDIT:
            found.append(TurnChoice(pk, f"Edits after turn {number}"))
        else:
            number += 1
            if saved:
                found.append(TurnChoice(pk, f"Turn {number}"))
    return found[-TURNS_OFFERED:]


def shown(diffs: list[FileDiff]) -> list[ShownFile]:
    files, room = [ShownFile(diff) for diff in diffs[:MAX_FILES]], ROWS_AT_ONCE
    for file in files:
        file.inline = not file.length or (not file.folded_as and file.length <= room)
        room -= file.length if file.inline else 0
    return files


def _masked(files: list[FileDiff], masker: Masker) -> list[FileDiff]:
    """Masks secrets, which even the lines that the commit already had can hold."""
    masked = []
    for file in files:
        text = masker.mask(file.body.decode(errors="surrogateescape"))
        body, path, old = text.encode(errors="surrogateescape"), file.path, file.old_path
        masked.append(replace(file, body=body, path=masker.mask(path), old_path=masker.mask(old)))
    return masked
