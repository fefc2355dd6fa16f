"""Renders the parts of the page that compares attempts, for its view and for its websocket."""

from collections.abc import Sequence
from typing import NamedTuple

from django.template.loader import render_to_string

from agent_worker.workspace.diff import FileDiff
from webapp.comparisons import reasons
from webapp.comparisons.evidence import CrossRun
from webapp.comparisons.models import current_comparison
from webapp.comparisons.overview import attempts_in, overview_of
from webapp.threads.diffs import changes
from webapp.threads.models import Outcome, Race, Thread
from webapp.threads.queue import why_waiting
from webapp.threads.render.diff_rows import Row, rows_of
from webapp.threads.results import outcome

# For each attempt. Its own page has the rest.
MAX_FILES = 30
MAX_ROWS = 300
MAX_BYTES = 40_000
MAX_TESTS = 10
MAX_ANSWER_CHARACTERS = 3000

_RESULTS = {
    "failed": "failed",
    "flaky": "failed, and passed on a rerun",
    "incompatible": "needs a name that only its author chose",
    "private": "needs a private name",
    "not_run": "gave no result",
}


class ShortDiff(NamedTuple):
    diff: FileDiff
    rows: list[Row]
    """Empty if the file is left to the attempt's own page."""


class RivalTests(NamedTuple):
    author: int
    tally: str
    tone: str
    exceptions: list[tuple[str, str]]
    """The tests that did not pass, each with what happened."""


class SideBySide:
    """Remembers the diffs that it has rendered, as a websocket asks again every two seconds."""

    def __init__(self, *, can_write: bool) -> None:
        self.can_write = can_write
        self._diffs: dict[int, tuple[str, str]] = {}

    def parts(self, race: Race) -> dict[str, str]:
        """Returns the HTML for each element's id."""
        attempts = attempts_in(race)
        shown, comparison = overview_of(race, attempts), current_comparison(race)
        runner = comparison.runner if comparison and comparison.results.planned else None
        may_act = self.can_write and not race.picked
        common = {"race": race, "shown": shown, "may_act": may_act}
        summary = {
            "first": attempts[0],
            "outcome": attempts[race.picked - 1].outcome if race.picked else Outcome(race.outcome),
            "runner": runner if runner and not runner.erased_at else None,
            "waits": why_waiting(runner) if runner else "",
            "may_compare": may_act and not race.under_way,
        }
        parts: dict[str, str] = {}
        parts["summary"] = render_to_string("comparisons/_summary.html", common | summary)
        for thread, attempt in zip(attempts, shown.attempts, strict=True):
            answer = "" if thread.under_way else outcome.answer_of(thread)
            own = {
                "thread": thread,
                "attempt": attempt,
                "is_chosen": attempt.number == (race.picked or shown.recommended),
                "cost": "No price" if attempt.cost is None else reasons.price(attempt.cost),
                "error": outcome.error_of(thread) or why_waiting(thread),
                "answer": answer[:MAX_ANSWER_CHARACTERS],
                "answer_is_cut": len(answer) > MAX_ANSWER_CHARACTERS,
                "rivals": _rival_tests(shown.cross_runs, attempt.number),
                "can_retry": may_act and thread.outcome in (Outcome.FAILED, Outcome.CANCELLED),
                "most": MAX_TESTS,
            }
            html = render_to_string("comparisons/_attempt.html", common | own)
            parts[f"attempt-{attempt.number}"] = html
            parts[f"diff-{attempt.number}"] = self._diff(thread)
        return parts

    def _diff(self, thread: Thread) -> str:
        version = f"{thread.model_id} {thread.checkpoint and thread.checkpoint.patch_file}"
        if self._diffs.get(thread.attempt, ("", ""))[0] != version:
            diffs = changes.whole(thread).diffs
            context = {"thread": thread, "files": _short(diffs), "more": len(diffs) - MAX_FILES}
            html = render_to_string("comparisons/_diff.html", context)
            self._diffs[thread.attempt] = (version, html)
        return self._diffs[thread.attempt][1]


def _rival_tests(runs: Sequence[CrossRun], number: int) -> list[RivalTests]:
    found = []
    for run in sorted((each for each in runs if each.target == number), key=lambda r: r.author):
        results = set(run.results.values())
        tone = "bad" if "failed" in results else "good" if results == {"passed"} else "plain"
        rest = [(name, _RESULTS[each]) for name, each in run.results.items() if each != "passed"]
        rest.sort(key=lambda each: each[1] != "failed")
        found.append(RivalTests(run.author, reasons.tally(run.results.values()), tone, rest))
    return found


def _short(diffs: Sequence[FileDiff]) -> list[ShortDiff]:
    """Gives rows to as many whole files as fit."""
    files, rows, size = [], 0, 0
    for diff in diffs[:MAX_FILES]:
        file = changes.ShownFile(diff)
        fits = rows + file.length <= MAX_ROWS and size + len(diff.body) <= MAX_BYTES
        if fits and not file.folded_as:
            rows, size = rows + file.length, size + len(diff.body)
            files.append(ShortDiff(diff, _without_gaps(rows_of(diff))))
        else:
            files.append(ShortDiff(diff, []))
    return files


def _without_gaps(rows: list[Row]) -> list[Row]:
    """Drops the buttons that show unchanged lines, which only the task's own page can load."""
    return [row._replace(gap=None) for row in rows if not (row.gap and not row.gap.last)]
