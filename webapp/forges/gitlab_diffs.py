"""Reads a merge request's diff, and posts a review on its lines."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from webapp.forges import gitlab_wire as wire
from webapp.forges.gitlab_api import Project
from webapp.forges.gitlab_text import as_written, without_quick_actions
from webapp.forges.http import Rejected
from webapp.forges.protocol import ForgeError, NewLineComment, NewReview
from webapp.forges.reviewing import with_suggestion

MAX_SUGGESTED_LINES = 100
"""How far above its comment GitLab lets a suggestion reach."""

_HEADER = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


class _Line(NamedTuple):
    old: int | None
    new: int | None
    text: str


def _lines(diff: str) -> Iterator[_Line]:
    old = new = 0
    for text in diff.split("\n"):
        if header := _HEADER.match(text):
            old, new = int(header[1]), int(header[2])
        in_old, in_new = text[:1] in (" ", "-"), text[:1] in (" ", "+")
        yield _Line(old if in_old else None, new if in_new else None, text)
        old, new = old + in_old, new + in_new


def version_at(project: Project, path: str, commit: str | None = None) -> wire.Version | None:
    """Returns the merge request's newest diff, or the newest that has this commit as its head."""
    for each in project.each(wire.Version, f"{path}/versions"):
        if commit in (None, each.head_commit_sha):
            return project.get(wire.Version, f"{path}/versions/{each.id}")
    return None


def hunk_at(version: wire.Version, position: wire.Position) -> str:
    """Returns a hunk down to the line at the position, or "" if the diff lacks that line."""
    diff = next((each.diff for each in version.diffs if each.new_path == position.new_path), "")
    hunk: list[str] = []
    for line in _lines(diff):
        if line.text.startswith("@@"):
            hunk.clear()
        hunk.append(line.text)
        if (line.old or line.new) and line[:2] == (position.old_line, position.new_line):
            return "\n".join(hunk)
    return ""


def post_review(project: Project, path: str, review: NewReview) -> None:
    """Posts a thread for each comment, and then the summary.

    Draft notes would publish them together, but GitLab drops one that it cannot place without a
    word, and publishes along with them any drafts of the account's owner.
    """
    version = version_at(project, path, review.commit) if review.comments else None
    threads = [(_body(each), _position(version, each)) for each in review.comments]
    me = project.api.get(wire.User, "/user")
    discussions = project.each(wire.Discussion, f"{path}/discussions")
    notes = (each.notes[0] for each in discussions if each.notes)
    earlier = [note for note in notes if note.author and note.author.id == me.id]
    posted: list[wire.Note] = []
    try:
        for body, position in threads:
            same = (note for note in earlier if _says(note, body, position["new_path"]))
            if found := next(same, None):
                earlier.remove(found)
            else:
                fields = {"body": body, "position": position}
                found = project.send(
                    wire.Discussion, "POST", f"{path}/discussions", **fields
                ).notes[0]
            posted.append(found)
    except Rejected:  # The caller goes on without line comments, and repeats them in the summary.
        for note in posted:
            with suppress(ForgeError):
                project.send(object, "DELETE", f"{path}/notes/{note.id}")
        raise
    if not any(_says(note, review.body, None) for note in earlier):
        project.send(wire.Note, "POST", f"{path}/notes", body=review.body)


def _says(note: wire.Note, body: str, path: object) -> bool:
    is_there = path == (note.position.new_path if note.position else None)
    return is_there and as_written(note.body).split() == body.split()


def _body(comment: NewLineComment) -> str:
    """Offers a suggestion only if GitLab would apply it exactly as it is. Else it is plain code."""
    above, code = comment.last_line - comment.first_line, comment.suggestion or ""
    is_intact = without_quick_actions(code) == code.replace("\r\n", "\n")
    applies = is_intact and above <= MAX_SUGGESTED_LINES
    return with_suggestion(comment, f"suggestion:-{above}+0" if applies else "")


def _position(version: wire.Version | None, comment: NewLineComment) -> dict[str, object]:
    for diff in version.diffs if version else []:
        lines = _lines(diff.diff) if diff.new_path == comment.path else ()
        if version and (line := next((at for at in lines if at.new == comment.last_line), None)):
            position: dict[str, object] = {
                "position_type": "text",
                "base_sha": version.base_commit_sha,
                "start_sha": version.start_commit_sha,
                "head_sha": version.head_commit_sha,
                "old_path": diff.old_path,
                "new_path": diff.new_path,
                "new_line": line.new,
            }
            # GitLab finds an unchanged line only by both of its numbers.
            return position | ({"old_line": line.old} if line.old else {})
    said = f"Line {comment.last_line} is not in the merge request's diff."
    raise Rejected(said, said)
