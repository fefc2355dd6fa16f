"""A patch as the rows of the changes pane."""

from dataclasses import dataclass
from typing import NamedTuple

from pygments.lexer import Lexer
from unidiff.patch import Hunk

from agent_worker.workspace.diff import FileDiff, split_patch
from webapp.threads.highlight import highlight_lines, lexer_for_file

# What lies past these is in the downloaded patch only.
MAX_FILES = 300
MAX_FILE_BYTES = 200_000
MAX_ROWS = 10_000

_KINDS = {"+": "added", "-": "removed", " ": "kept"}


class Row(NamedTuple):
    kind: str
    old: int | None
    new: int | None
    code: str


@dataclass
class ShownFile:
    diff: FileDiff
    rows: list[Row]

    @property
    def too_large(self) -> bool:
        return bool(self.diff.body) and not self.rows


def shown_files(patch: bytes) -> list[ShownFile]:
    files, room = [], MAX_ROWS
    for diff in split_patch(patch)[:MAX_FILES]:
        fits = len(diff.body) <= MAX_FILE_BYTES and diff.body.count(b"\n") <= room
        hunks = diff.hunks() if fits else []
        rows = [row for hunk in hunks for row in _rows(hunk, lexer_for_file(diff.path))]
        files.append(ShownFile(diff, rows))
        room -= len(rows)
    return files


def _rows(hunk: Hunk, lexer: Lexer | None) -> list[Row]:
    # Each side is coloured by itself, since only then is it valid code.
    old, new = (
        iter(highlight_lines([line.value.rstrip("\r\n") for line in side], lexer))
        for side in (hunk.source_lines(), hunk.target_lines())
    )
    rows = [Row("hunk", None, None, hunk.section_header or "")]
    for line in hunk:
        if line.line_type not in _KINDS:
            rows.append(Row("remark", None, None, line.value.strip()))
            continue
        before = "" if line.is_added else next(old)
        code = before if line.is_removed else next(new)
        rows.append(Row(_KINDS[line.line_type], line.source_line_no, line.target_line_no, code))
    return rows if hunk.target_start > 1 else rows[1:]
