"""Keeps a review's findings: those that the model reports, and those of earlier rounds."""

from django.utils.functional import cached_property

from agent_worker.errors import TreadleError
from agent_worker.lib.text import clean_text
from agent_worker.review import checking
from agent_worker.review.diff import Page, Versions, files_between, new_since, paginate
from agent_worker.review.findings import Finding
from agent_worker.review.tools import Refused, ReportFinding
from agent_worker.tools import ToolContext
from agent_worker.workspace.diff import FileDiff
from webapp.reviews.models import Round, StoredFinding
from webapp.threads.live import announce
from webapp.workers.review.change import ReviewedChange
from webapp.workers.review.reproducing import measure, reproduce

MAX_FINDINGS_A_ROUND = 30


class RoundState:
    """Each finding is stored as it comes, so a turn that is taken over knows it."""

    def __init__(self, change: ReviewedChange) -> None:
        self.change, self.round = change, change.round
        self._context, self._thread = change.context, change.context.thread
        self.rows = list(self._thread.findings.order_by("number"))
        self._pages_given: set[int] = set()

    @cached_property
    def earlier(self) -> Round | None:
        """Returns the latest round before this one that came to its end."""
        finished = self._thread.rounds.filter(pk__lt=self.round.pk).exclude(finished_at=None)
        return finished.order_by("pk").last()

    @cached_property
    def due(self) -> list[FileDiff]:
        """Lists what this round has to read."""
        change, earlier = self.change, self.earlier
        if not (self.round.content.since and earlier):
            return change.files
        if not change.has_commits_of(earlier):
            raise TreadleError("The commits that were reviewed before are gone. Ask for a review.")
        before = Versions(earlier.base, earlier.head)
        return new_since(change.git, before, change.versions, earlier.content.unread)

    @cached_property
    def pages(self) -> list[Page]:
        return paginate(self.due, self.round.content.page_characters, self._context.masker.mask)

    @property
    def has_reported(self) -> bool:
        return any(r.round_id == self.round.pk and r.finding.state == "open" for r in self.rows)

    def carry_over(self) -> None:
        """Moves the earlier findings to this round's head, and runs their reproductions there."""
        change, head = self.change, self.round.head
        for row in self.rows:
            finding = row.finding
            if finding.state == "withdrawn":
                continue
            if self.earlier is None or row.round_id > self.earlier.pk:
                row.round = self.round  # Its own round was overtaken.
            if row.resolved_in and not row.resolved_in.finished_at:
                row.resolved_in = self.round
            if finding.commit != head:
                checking.follow(finding, change.git, head, self._since(finding.commit))
            self._run_again(row)
            self._store(row)

    def report(self, call: ReportFinding, context: ToolContext) -> str:
        change = self.change
        if self.round.finished_at:
            raise Refused("Not reported: this round has ended. Say it in your answer.")
        new = checking.checked_finding(call, change.git, change.versions, change.files, context)
        row = self._row_for(new, is_separate=bool(call.separate))
        if command := context.masker.mask(clean_text(call.command or "").strip()):
            files = checking.scratch_files(call.files or [], change.git, change.versions, context)
            new.reproduction = reproduce(change, new.path, command, files)
        lead = "is corrected" if row.pk else "is reported"
        if row.pk and row.finding.shown and not new.shown:
            new.reproduction = row.finding.reproduction
            lead += " and keeps the earlier reproduction that showed it"
        new.number, row.finding = row.number, new
        self._store(row)
        lines = [f"Finding {new.number} {lead}, on these lines:", new.quote[:1000], new.evidence]
        if (ran := new.reproduction) and not ran.shown:
            runs = {"change": ran.head, "base": ran.base}
            lines += [f"On the {name}:\n{run.output}" for name, run in runs.items() if run]
        return "\n".join(lines)

    def resolve(self, number: int, why: str) -> str:
        row = next((r for r in self.rows if r.number == number and r.finding.state == "open"), None)
        if self.round.finished_at:
            raise Refused("Not closed: this round has ended. Say it in your answer.")
        if row is None:
            still_open = [str(r.number) for r in self.rows if r.finding.state == "open"]
            raise Refused(
                f"There is no open finding {number}. Open: {', '.join(still_open) or 'none'}."
            )
        finding, ran = row.finding, row.finding.reproduction
        if ran and ran.shown and ran.latest and ran.latest.result == "failed":
            raise Refused(f"Finding {number} stays open, since its reproduction still fails.")
        if row.round_id == self.round.pk:
            finding.state = "withdrawn"
        else:
            finding.state, finding.resolved_by, row.resolved_in = "resolved", "model", self.round
        finding.resolution = self._context.masker.mask(clean_text(why))
        self._store(row)
        if finding.state == "withdrawn" and finding.shown:
            return f"Finding {number} is withdrawn. As it was shown, people see it and your reason."
        return f"Finding {number} is {finding.state}."

    def read_page(self, number: int) -> str:
        if not 1 <= number <= len(self.pages):
            raise Refused(f"The diff has {len(self.pages)} pages, numbered from 1.")
        self._pages_given.add(number)
        return f"Page {number} of {len(self.pages)}.\n{self.pages[number - 1].text}"

    def note_pages_read(self) -> None:
        """Records the pages given so far. Call it once their outputs are in the history."""
        content = self.round.content
        if not (self.round.finished_at or self._pages_given <= set(content.pages_read)):
            content.pages_read = sorted({*content.pages_read, *self._pages_given})
            with self._context.lease.writing():
                self.round.store()

    def _row_for(self, new: Finding, *, is_separate: bool) -> StoredFinding:
        """Returns the row to correct, or a new one. Raises Refused for a repeat."""
        alike = []
        for row in (each for each in self.rows if each.finding.state == "open"):
            signs = checking.has_same_title(row.finding, new), checking.overlaps(row.finding, new)
            if all(signs) and row.round_id == self.round.pk:
                return row
            if all(signs):
                raise Refused(f"Not reported again: that is finding {row.number}, still open.")
            if any(signs):
                alike.append(row.finding)
        if alike and not is_separate:
            raise Refused(
                f"Not reported: it looks like finding {alike[0].number} ({alike[0].place}: "
                f"{alike[0].title}). If it is another problem, set `separate` to true."
            )
        if sum(row.round_id == self.round.pk for row in self.rows) >= MAX_FINDINGS_A_ROUND:
            raise Refused(f"Not reported: a round has at most {MAX_FINDINGS_A_ROUND} findings.")
        return StoredFinding(thread=self._thread, round=self.round, number=len(self.rows) + 1)

    def _run_again(self, row: StoredFinding) -> None:
        """Resolves a finding whose reproduction now passes, and reopens one that fails again."""
        finding, ran = row.finding, row.finding.reproduction
        if ran is None or ran.head.result != "failed" or finding.resolved_by == "model":
            return
        if (last := ran.latest or ran.head).commit == self.round.head:
            ran.latest = last
            return
        ran.latest = measure(self.change, ran.command, ran.files)
        if ran.latest.result == "passed" and finding.state == "open":
            finding.state, finding.resolved_by = "resolved", "reproduction"
            row.resolved_in = self.round
        elif ran.latest.result == "failed" and finding.state == "resolved":
            finding.state, finding.resolved_by = "open", None
            row.round, row.resolved_in = self.round, None

    def _since(self, commit: str) -> list[FileDiff]:
        """Returns the diff from an earlier head, which shows renames, if that head can be had."""
        earlier = self._thread.rounds.filter(head=commit).exclude(base="").last()
        if earlier is None or not self.change.has_commits_of(earlier):
            return []
        return files_between(self.change.git, commit, self.round.head)

    def _store(self, row: StoredFinding) -> None:
        is_new = row.pk is None
        row.blocks = row.finding.blocks
        row.sealed_body = self._thread.key.seal(row.finding.model_dump_json())
        with self._context.lease.writing() as locked:
            row.save()
            announce.thread_changed(locked)
        if is_new:
            self.rows.append(row)
