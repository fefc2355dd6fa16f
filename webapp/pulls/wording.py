"""Writes Treadle's texts for a forge. Quoted text cannot mention, close or hide anything."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple, Self

from django.conf import settings

from agent_worker.environment.checks import CheckResult
from agent_worker.events import Edited
from agent_worker.history.handoff import shorten
from agent_worker.proof.model import RUNNER_CONFIG_WARNING, Heading, Proof, Row
from agent_worker.review.findings import Finding
from agent_worker.workspace.diff import FileDiff
from agent_worker.workspace.parts import readable
from agent_worker.workspace.paths import is_ci_file, is_test
from webapp.forges.protocol import MARK, Pull
from webapp.forges.reviewing import fenced
from webapp.pulls.models import Commit, Publication
from webapp.reviews import second
from webapp.threads import record
from webapp.threads.models import Status, Thread
from webapp.threads.results.outcome import last_request

_REPORT = f"{MARK} report -->"
_END = f"{MARK} end -->"
# GitHub takes 65,536 characters in all.
MAX_TEXT_CHARACTERS = 20_000
MAX_OUTPUT_CHARACTERS = 25_000
MAX_ROWS_CHARACTERS = 10_000
"""The part of that which the names of tests may take."""
MAX_TOUCHED = 30
_NOTES_ROOM = 1500
_FINDINGS_ROOM = 4000

_JOINER = "\u2060"
_ACTIVE = re.compile(
    r"(?i)@|#(?![\s#])|!(?=[\d\[])|G[HL]\\?-|/(issues|pulls?)\\?/|&(?=commat|num|excl|sol)"
    r"|/(merge\\?_requests|work\\?_items|epics)\\?/|\[(?=(issue|work\\?_item|epic):)|&(?=\d)"
    r"|\[(?=skip|no ci|ci[ _-]skip|actions skip)|\bskip-(?=checks)"
)
# HTML can hide text, a footnote shows below Treadle's report, and an open formula or one of
# GitLab's fenced quotes swallows it.
_REACHING = re.compile(r"(?m)<(?=[A-Za-z!/?])|\[(?=\^)|\$(?=\$)|^ {0,3}>(?=>>+[^\S\n]*$)")
_OUR_HEADING = re.compile(r"(?i)checks[\W_]{1,20}that[\W_]{1,20}treadle[\W_]{1,20}ran")
_ADDRESS = re.compile(r"(?i):(?=//)|\bwww(?=\.)")
_SIGNS = {"good": "✅", "bad": "❌", "warning": "⚠️", "plain": "⚪"}
_WHY_LEFT_OUT = {"size": "too large"}


def inert_line(text: str) -> str:
    """Breaks each mention, reference, image and order to skip CI with a zero-width character."""
    return _ACTIVE.sub(rf"\g<0>{_JOINER}", text)


def inert(markdown: str) -> str:
    from markdown_it import MarkdownIt  # Slow to load, and most commands never need it.

    text = inert_line(_OUR_HEADING.sub("The model's own account of checks", markdown))
    text = shorten(_REACHING.sub(rf"\g<0>{_JOINER}", text), MAX_TEXT_CHARACTERS)
    last = MarkdownIt().parse(f"{text}\n\nend")[-1]
    # Close an open code fence, or it would swallow what follows.
    return f"{text}\n{last.markup}" if last.type == "fence" else text


def fingerprint(*texts: str) -> str:
    """Hashes the texts, ignoring the changes to white space that a forge may make."""
    return hashlib.sha256(" ".join(" ".join(texts).split()).encode(errors="replace")).hexdigest()


def link_to(thread: Thread) -> str:
    return f"{settings.SITE_URL}{thread.get_absolute_url()}"


def commit_message(subject: str, thread: Thread, name: str, email: str) -> str:
    name, email = (" ".join(re.sub("[<>]", "", part).split()) for part in (name, email))
    return f"{inert_line(subject)}\n\nTask: {link_to(thread)}\nCo-authored-by: {name} <{email}>\n"


def touched_guards(files: list[FileDiff]) -> list[tuple[str, str]]:
    """Lists the existing tests and CI files that a change touches, with what it did to each."""
    verbs = {"modified": "edited", "deleted": "removed", "renamed": "moved"}
    existing = (file for file in files if file.change != "added")
    return [
        (file.old_path, verbs[file.change])
        for file in existing
        if is_test(file.old_path) or is_ci_file(file.old_path)
    ]


class Description(NamedTuple):
    """The text around Treadle's report in a pull request."""

    title: str = ""
    text: str = ""
    is_ours: bool = True
    """No person has edited the title or the text."""
    below: str = ""
    """What others have added after the report."""

    @classmethod
    def of(cls, pull: Pull) -> Self:
        text, _, rest = pull.body.partition(_REPORT)
        report, _, below = rest.partition(_END)
        return cls(pull.title, text.strip(), _seal(pull.title, text) in report, below.strip())

    def body(self, report: str) -> str:
        seal = _seal(self.title, self.text) if self.is_ours else ""
        return "\n\n".join(filter(None, [self.text, _REPORT, seal, report, _END, self.below]))


def _seal(title: str, text: str) -> str:
    """Returns a hidden hash of what Treadle wrote, by which later edits are detected.

    It is kept in the pull request itself, so that no crash can separate it from the text.
    """
    return f"{MARK} wrote {fingerprint(title, text)[:16]} -->"


def is_unfinished(commit: Commit) -> bool:
    """Says whether the commit holds partial work, from a request that was cut short."""
    request = last_request(commit.thread)
    if not (request and request.ended_at and commit.pushed_at):
        return False
    return request.outcome != Status.COMPLETED and commit.pushed_at > request.ended_at


def _authors(thread: Thread) -> str:
    edits = (each for each in record.newest_first(thread) if isinstance(each, Edited))
    if thread.uploads.filter(state="merged").exists() or any(each.author for each in edits):
        return "A person wrote some or all of the change, and a model its description."
    return "A model wrote the change and its description."


def report(publication: Publication, commit: Commit, pictures: str = "") -> str:
    """Builds the part of a pull request's description that Treadle itself vouches for."""
    closes = [f"Closes #{publication.issue}"] if publication.issue else []
    link = f"[Read the transcript]({link_to(publication.thread)})"
    ending = f"<sub>{_authors(publication.thread)} {link}.</sub>"
    parts = [*closes, "---", checks_section(commit), pictures, *_second_review(publication.thread)]
    if is_unfinished(commit):
        parts.append("**The agent had not finished.** Its turn was stopped, or failed.")
    if items := [each for each in publication.thread.left_out if each.kind != "dependencies"]:
        names = [(readable(each.name), _WHY_LEFT_OUT.get(each.kind, each.kind)) for each in items]
        parts += ["**The task also made this, which is not in the change:**", _listed(names)]
    return "\n\n".join(filter(None, [*parts, ending]))


def evidence_of(finding: Finding) -> str:
    """Says what stands behind a finding, and why the model withdrew it if it did."""
    why = f" The model's reason: {finding.resolution}" if finding.state == "withdrawn" else ""
    return plain_text(finding.evidence + why)


def _second_review(thread: Thread) -> list[str]:
    if not second.is_wanted(thread):
        return []
    heading = "### Review by a second model"
    if (review := second.report_on_task(thread)) is None:
        return [heading, "⚠️ **The review could not be started.** The task says why."]
    is_clean = review.state == "complete" and not review.withdrawn_to_post
    sign = "❌" if review.blocking else "✅" if is_clean else "⚠️"
    listed = [*review.to_post, *review.withdrawn_to_post]
    found = (f"{code_span(f.place)} {plain_text(f.title)}. {evidence_of(f)}" for f in listed)
    parts = [heading, f"{sign} **{review.headline}.**"]
    parts.append(within(found, len(listed), _FINDINGS_ROOM))
    parts.append(within(map(plain_text, review.notes), len(review.notes), _NOTES_ROOM))
    return [*filter(None, parts), f"[Read the review]({settings.SITE_URL}/tasks/{review.task}/)."]


def checks_section(commit: Commit) -> str:
    results = commit.results
    parts = [f"### Checks that Treadle ran on {commit.sha[:10]}"]
    if proof := commit.proof:
        parts += proof_parts(proof)
    room = MAX_OUTPUT_CHARACTERS - sum(map(len, parts))
    parts += [_result(each, room // len(results)) for each in results]
    if not results:
        parts.append("None: the repository's environment names no checks.")
    if touched := touched_guards(commit.thread.changed_files()):
        parts += ["**This changes existing tests or CI files:**", _listed(touched)]
    return "\n\n".join(parts)


def proof_parts(proof: Proof) -> list[str]:
    rows = proof.rows()
    parts = [f"**{proof.headline}**"]
    parts += [_row(heading, row, MAX_ROWS_CHARACTERS // len(rows)) for heading, row in rows]
    if proof.runner_config:
        files = within(map(code_span, proof.runner_config), len(proof.runner_config), _NOTES_ROOM)
        parts += [f"⚠️ **{RUNNER_CONFIG_WARNING}**", files]
    if proof.notes:
        parts.append(within(map(plain_text, proof.notes), len(proof.notes), _NOTES_ROOM))
    return parts


def _row(heading: Heading, row: Row, room: int) -> str:
    tests = row.tests[:MAX_TOUCHED]
    names = (code_span(test.name) + (f" ({test.note})" if test.note else "") for test in tests)
    tag = "<details open>" if heading.tone == "bad" else "<details>"
    head = f"{_SIGNS[heading.tone]} <b>{heading.label}: {row.count}</b>. {heading.meaning}"
    return f"{tag}<summary>{head}</summary>\n\n{within(names, row.count, room)}\n\n</details>"


def within(items: Iterable[str], count: int, room: int) -> str:
    """Lists as many of `count` items as there is room for, and says how many are left."""
    lines = []
    for item in items:
        room -= len(item) + 3
        if room < 0:
            break
        lines.append(f"- {item}")
    if rest := count - len(lines):
        lines.append(f"- and {rest} more")
    return "\n".join(lines)


def _listed(touched: Sequence[tuple[str, str]]) -> str:
    lines = [f"- {code_span(path)} ({verb})" for path, verb in touched[:MAX_TOUCHED]]
    if (rest := len(touched) - MAX_TOUCHED) > 0:
        lines.append(f"- and {rest} more")
    return "\n".join(lines)


def _result(result: CheckResult, room: int) -> str:
    sign = "❌" if result.failed else "✅" if result.outcome == "ok" else "⏭️"
    if result.already_failing:
        sign = "⚠️"
    head = f"{sign} {code_span(result.command)}: {result.verdict}"
    if result.outcome == "skipped":
        return head
    if not result.base_tail:
        return folded(head, result.tail, room, opened=result.failed)
    ours = folded(head, result.tail, room // 2, opened=not result.already_failing)
    before = folded("Its output before this change, to compare", result.base_tail, room // 2)
    return f"{ours}\n\n{before}"


def folded(head: str, tail: str, room: int, *, opened: bool = False) -> str:
    output = inert_line(tail)[-room:].replace(MARK, f"<{_JOINER}{MARK[1:]}") or "No output"
    tag = "<details open>" if opened else "<details>"
    return f"{tag}<summary>{head}</summary>\n\n{fenced(output)}\n\n</details>"


def code_span(text: str) -> str:
    return f"<code>{plain_text(text)}</code>"


def plain_text(text: str) -> str:
    """Makes one line of plain text. Markdown's symbols become entities, even inside <code>."""
    line = _ADDRESS.sub(rf"\g<0>{_JOINER}", inert_line(" ".join(text.split())[:300]))
    return re.sub(r"[\[\]*_`~\\$]", lambda m: f"&#{ord(m[0])};", escape(line, quote=False))
