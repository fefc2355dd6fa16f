"""Turns the notes and label events of an issue or merge request into activity.

GitLab's API has no reviews: submitting one just makes its notes, one after another. So notes that
one person makes within moments count as a review, if one of them is on a line or ends a review.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from time import sleep
from typing import NamedTuple

from webapp.forges import gitlab_wire as wire
from webapp.forges.gitlab_api import Project, path_of, person
from webapp.forges.gitlab_diffs import hunk_at, version_at
from webapp.forges.gitlab_text import as_written
from webapp.forges.protocol import (
    MARK,
    Activity,
    Comment,
    Labelled,
    LineComment,
    MadeReady,
    Ref,
    Review,
    ReviewRequested,
)
from webapp.forges.rest import Timed, Verdict, in_order

REVIEW_GAP = timedelta(seconds=3)
MAX_WAITS = 5

_VERDICTS: dict[str, Verdict] = {
    "approved this merge request": "approved",
    "requested changes": "changes",
    "left review comments": "comment",
}
_READY = "marked this merge request as **ready**"
_ASKED = re.compile(r"requested review from (.*?)( and removed review request for .*)?")


class _Said(NamedTuple):
    note: wire.Note
    discussion: str

    @property
    def can_be_in_a_review(self) -> bool:
        """Treadle's own notes stay apart, as it finds each again by its mark."""
        body = self.note.body
        return body in _VERDICTS if self.note.system else f"\n{MARK}" not in f"\n{body}"


def comment_id(ref: Ref, note: wire.Note) -> str:
    """Returns an id that also says where the note is, which editing it needs."""
    return f"{ref}/{note.id}"


class Timeline:
    def __init__(self, project: Project, ref: Ref) -> None:
        self._project, self._ref, self._path = project, ref, path_of(ref)
        self._person = partial(person, project.api.url)
        self._version_at = cache(partial(version_at, project, self._path))

    def since(self, since: datetime) -> list[Activity]:
        start = since.replace(microsecond=0)
        found: list[Timed] = [
            (each.created_at, Labelled(str(each.id), self._person(each.user), each.label.name))
            for each in self._project.each(wire.LabelEvent, f"{self._path}/resource_label_events")
            if each.action == "add" and each.label
        ]
        notes = self._settled_notes()
        for note, _ in notes:
            if note.system and note.created_at >= start:
                found += ((note.created_at, each) for each in self._events(note))
        for burst in _bursts(notes):
            if burst[-1].note.created_at >= start:
                found += self._said(burst)
        return in_order(found, since)

    def _settled_notes(self) -> list[_Said]:
        """Reads the notes, again if need be, so that a review is not taken while half made."""
        notes = self._notes()
        for _ in range(MAX_WAITS if self._ref.sign == "!" else 0):
            times = [each.note.created_at for each in notes if each.can_be_in_a_review]
            left = max(times) + REVIEW_GAP - datetime.now(UTC) if times else timedelta()
            if left <= timedelta():
                break
            sleep(min(left, REVIEW_GAP).total_seconds())
            before, notes = notes, self._notes()
            if len(notes) == len(before):
                break
        return notes

    def _notes(self) -> list[_Said]:
        """Leaves out internal notes, whose text must reach neither a model nor a merge request."""
        found = {
            note.id: _Said(note, discussion.id)
            for discussion in self._project.each(wire.Discussion, f"{self._path}/discussions")
            for note in discussion.notes
            if not (note.internal or note.confidential)
        }
        return [found[each] for each in sorted(found)]

    def _events(self, note: wire.Note) -> Iterator[Activity]:
        author = self._person(note.author)
        if note.body == _READY:
            yield MadeReady(str(note.id), author)
        elif asked := _ASKED.fullmatch(note.body):
            for name in re.findall(r"@([\w.-]+)", asked[1]):
                for user in self._project.api.get(list[wire.User], "/users", username=name):
                    yield ReviewRequested(f"{note.id}-{user.id}", author, str(user.id))

    def _said(self, burst: list[_Said]) -> Iterator[Timed]:
        last = burst[-1].note
        author = self._person(last.author)
        verdicts = [_VERDICTS[note.body] for note, _ in burst if note.system]
        lines = [self._line(each, each.note.position) for each in burst if each.note.position]
        plain = [note for note, _ in burst if not (note.system or note.position)]
        if lines or verdicts:
            body = "\n\n".join(as_written(note.body) for note in plain)
            decided: list[Verdict] = [each for each in verdicts if each != "comment"]
            verdict = decided[-1] if decided else "comment"
            # By its last note: one that was read too early is then taken again, not lost in part.
            yield last.created_at, Review(str(last.id), author, body, verdict, lines)
            return
        for note in plain:
            yield (
                note.created_at,
                Comment(comment_id(self._ref, note), author, as_written(note.body)),
            )

    def _line(self, said: _Said, at: wire.Position) -> LineComment:
        version = self._version_at(at.head_sha) if said.can_be_in_a_review else None
        return LineComment(
            id=str(said.note.id),
            body=as_written(said.note.body),
            path=at.new_path or at.old_path,
            line=at.new_line or at.old_line,
            diff_hunk=hunk_at(version, at) if version else "",
            reply_to=said.discussion,
        )


def _bursts(notes: list[_Said]) -> list[list[_Said]]:
    bursts: list[list[_Said]] = []
    latest: dict[int | None, list[_Said]] = {}
    for each in notes:
        author = each.note.author.id if each.note.author else None
        if each.can_be_in_a_review:
            burst = latest.get(author)
            if not burst or each.note.created_at - burst[-1].note.created_at > REVIEW_GAP:
                burst = latest[author] = []
                bursts.append(burst)
            burst.append(each)
        elif not each.note.system:
            bursts.append([each])
    return bursts
