"""Writes a code review for a forge. What Treadle measured comes before what the model says."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from uuid import UUID

from agent_worker.history.handoff import shorten
from agent_worker.review.findings import Finding, Reproduction
from agent_worker.review.report import ReviewReport
from webapp.forges.protocol import MARK, Activity, Comment, NewLineComment, Review
from webapp.forges.reviewing import fenced
from webapp.pulls.copies import Post, marked, text_of
from webapp.pulls.wording import (
    code_span,
    evidence_of,
    folded,
    inert,
    link_to,
    plain_text,
    proof_parts,
    within,
)
from webapp.threads.models import Thread

# GitHub takes 65,536 characters in a review, and in each of its comments.
MAX_BODY_CHARACTERS = 60_000
MAX_PROSE_CHARACTERS = 4000
MAX_CODE_CHARACTERS = 6000
MAX_OUTPUT_CHARACTERS = 1500
_LIST_ROOM = 4000

_FINDING_MARK = re.compile(rf"{MARK} finding ([0-9a-f]{{32}}) (\d{{1,9}}) -->")
# An entity in the name of a block's language is decoded.
_SUGGESTION = re.compile(r"(?i)((?:```|~~~)[ \t]*)(?=suggestion|\w*&)")


class News(NamedTuple):
    """What one posted review tells. Its hidden first line records that, so none is told twice."""

    round: int
    found: Sequence[Finding]
    resolved: Sequence[Finding]
    withdrawn: Sequence[Finding] = ()


class Told(NamedTuple):
    """The numbers that the reviews on a pull request record."""

    rounds: set[int]
    found: set[int]
    resolved: set[int]
    """Those that were last told as resolved or withdrawn."""


def told_in(thread: Thread, own: Iterable[Activity]) -> Told:
    """Reads what the thread's review has posted, from the activity of Treadle's account."""
    bodies = (each.body for each in own if isinstance(each, Comment | Review))
    mark = rf"{MARK} review {thread.pk.hex} round (\d+) found ([\d,]*) resolved ([\d,]*) -->"
    told = Told(set(), set(), set())
    marks = filter(None, (re.match(mark, body) for body in bodies))
    for each in sorted(marks, key=lambda each: int(each[1])):
        found, resolved = (set(map(int, re.findall(r"\d+", each[n]))) for n in (2, 3))
        told.rounds.add(int(each[1]))
        told.found.update(found)
        told.resolved.difference_update(found)
        told.resolved.update(resolved)
    return told


def copies_in(thread: Thread, own: Sequence[Activity]) -> list[Post]:
    """Selects the posts of the thread's review that repeat an earlier one, or that it outdates."""
    copies, seen, newest = [], set(), 0
    lead = f"{MARK} review {thread.pk.hex} round "
    for post in marked(own, lead):
        mark = post.body.partition("-->")[0]
        number = int(mark.removeprefix(lead).split()[0])
        if mark in seen or number < newest:
            copies.append(post)
        seen.add(mark)
        newest = max(newest, number)
    # On GitLab, each line comment is a post of its own.
    for post in marked(own, f"{MARK} finding {thread.pk.hex} "):
        if text_of(post) in seen:
            copies.append(post)
        seen.add(text_of(post))
    return copies


def finding_in(body: str) -> tuple[UUID, int] | None:
    """Returns the review's thread and the finding's number, if a line comment is a finding."""
    found = _FINDING_MARK.match(body)
    return (UUID(found[1]), int(found[2])) if found else None


def line_comment(thread: Thread, finding: Finding, lines: range) -> NewLineComment:
    """Writes a finding for these lines. A suggestion can be applied only if they are all of its."""
    parts = [f"{MARK} finding {thread.pk.hex} {finding.number} -->", *_finding(finding)]
    suggestion = finding.suggestion
    is_whole = (lines[0], lines[-1]) == (finding.start_line, finding.end_line)
    if not is_whole or len(suggestion or "") > MAX_CODE_CHARACTERS:
        parts, suggestion = [*parts, *_suggestion(finding)], None
    return NewLineComment(finding.path, lines[0], lines[-1], "\n\n".join(parts), suggestion)


def in_full(finding: Finding) -> str:
    place = f"In {code_span(finding.place)}, as of {finding.commit[:10]}."
    title, *rest = _finding(finding)
    return "\n\n".join([title, place, *rest, *_suggestion(finding)])


def summary(
    thread: Thread, report: ReviewReport, news: News, unplaced: Sequence[Finding], note: str
) -> str:
    """Writes the review's body. `unplaced` are the new findings that get no line comment."""
    closed = [*news.resolved, *news.withdrawn]
    found, resolved = (",".join(str(f.number) for f in each) for each in (news.found, closed))
    parts = [
        f"{MARK} review {thread.pk.hex} round {news.round} found {found} resolved {resolved} -->",
        f"### Review of {report.head[:10]}",
        f"**{report.headline}.** {note}".strip(),
    ]
    if report.since:
        parts.append(f"This covers what has changed since {report.since[:10]}.")
    parts += _listed("Notes", [plain_text(each) for each in report.notes])
    earlier = [each for each in report.to_post if each not in news.found]
    parts += _listed("New", [_line(each) for each in news.found])
    parts += _listed("Resolved", [f"{_line(each)}. {each.evidence}" for each in news.resolved])
    parts += _listed("Withdrawn", [f"{_line(f)}. {evidence_of(f)}" for f in news.withdrawn])
    parts += _listed("Still open", [_line(each) for each in earlier])
    if report.proof:
        parts += ["#### What Treadle's own run of the checks shows", *proof_parts(report.proof)]
    if report.summary:
        # Quoted, so that it cannot pass for one of Treadle's own sections.
        quoted = "\n".join(f"> {line}" for line in _prose(report.summary).splitlines())
        parts += ["#### The model's summary", quoted]
    room = MAX_BODY_CHARACTERS - sum(len(each) + 2 for each in parts)
    for index, finding in enumerate(unplaced):
        text = f"---\n\n{in_full(finding)}"
        if (room := room - len(text)) < 0:
            parts.append(f"**{len(unplaced) - index} more did not fit here.**")
            break
        parts.append(text)
    ending = (
        f"<sub>A model wrote the findings, and this is no approval. "
        f"[Open the review]({link_to(thread)}).</sub>"
    )
    return "\n\n".join([*parts, ending])


def status(thread: Thread, report: ReviewReport) -> list[str]:
    """Says how the review stands, for its status comment."""
    signs = {"under_way": "⏳", "failed": "❌", "stopped": "⏹️", "partial": "⚠️"}
    # Never a tick, which would read as an approval.
    sign = signs.get(report.state, "❌" if report.blocking else "⚪")
    link = f"[Open the review of {report.head[:10]}]({link_to(thread)})"
    parts = [f"{sign} **{report.headline}.** {link}", inert(report.error)]
    if report.state in ("failed", "stopped"):
        parts.append("The commit has not been reviewed. Ask again to go on.")
    elif report.proof and report.state != "under_way":
        parts.append(f"Checks: {report.proof.headline}")
    return parts


def _finding(finding: Finding) -> list[str]:
    parts = [
        f"**{finding.label}: {plain_text(finding.title)}** (finding {finding.number})",
        f"_{plain_text(finding.evidence)}_",
        _prose(finding.why),
    ]
    return parts + (_reproduction(finding.reproduction) if finding.reproduction else [])


def _reproduction(reproduction: Reproduction) -> list[str]:
    parts = ["<details><summary>The reproduction that Treadle ran</summary>"]
    parts.append(fenced(shorten(reproduction.command, MAX_OUTPUT_CHARACTERS), "sh"))
    room = MAX_CODE_CHARACTERS
    for path, text in reproduction.files.items():
        file = f"{code_span(path)}\n\n{fenced(text)}"
        if (room := room - len(file)) < 0:
            parts.append("Its other files are on the review's page.")
            break
        parts.append(file)
    for name, run in (("the change", reproduction.head), ("the base", reproduction.base)):
        if run:
            head = f"On {name} ({run.commit[:10]}) it {plain_text(run.words)}"
            parts.append(folded(head, run.output, MAX_OUTPUT_CHARACTERS, opened=True))
    return [*parts, "</details>"]


def _suggestion(finding: Finding) -> list[str]:
    if finding.suggestion is None:
        return []
    if len(finding.suggestion) > MAX_CODE_CHARACTERS:
        return ["The suggested change is too long to show here. It is on the review's page."]
    return [f"Suggested in place of {code_span(finding.place)}:", fenced(finding.suggestion)]


def _prose(text: str) -> str:
    """Makes the model's text inert. A block in it must not become a suggestion to apply."""
    return inert(_SUGGESTION.sub(r"\1text ", shorten(text, MAX_PROSE_CHARACTERS)))


def _line(finding: Finding) -> str:
    return f"Finding {finding.number}, {code_span(finding.place)}: {plain_text(finding.title)}"


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    return [f"**{heading}**", within(items, len(items), _LIST_ROOM)] if items else []
