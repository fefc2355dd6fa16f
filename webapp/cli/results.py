"""Waits for a turn to end, and reports its answer, patch, JSON and exit code."""

import json
import os
from pathlib import Path
from typing import Any

import typer

from agent_worker.errors import TreadleError
from webapp.api.bodies import Verdict
from webapp.api.schemas import Task
from webapp.cli import attempts, comparison, reviews
from webapp.cli.attachments import tell_attachments
from webapp.cli.backend import Backend
from webapp.cli.progress import follow
from webapp.cli.proof import print_proof, print_screenshots
from webapp.cli.terminal import agrees, put, tell

ERASED = "The task has been erased."
UNRECORDED = "The latest work is not recorded, so the diff lacks it."
CHECKS_FAILED = 3
NEEDS_PICK = 4
# A test that fails on the base too may be the one that the task was to fix.
_NOT_GREEN = ("failed", "base_red")
_REVIEW_CODES = {"checks_failed": CHECKS_FAILED, "findings": 5, "unreviewed": 6}
# What to tell a person about an outcome that the answer does not show.
_ADVICE = {
    "waiting": "Answer with `treadle approve {id}` or `treadle deny {id}`.",
    "paused": "Continue with `treadle approve {id}`, or stop with `treadle cancel {id}`.",
    "held": "Publishing waits for an approval. See what for with `treadle pr {id}`.",
    "planned": "To carry the plan out: treadle run --thread {id} --mode workspace-write 'Do it'",
    "checks_failed": "Checks failed. Send a follow-up, or run them again: treadle check {id}",
    "ci_failed": "The pull request's CI failed. `treadle pr {id}` lists its jobs.",
    "findings": "The review has blocking findings.",
    "unreviewed": "The review did not cover the whole change.",
    "unpublished": "The changes are not published. Try again with `treadle pr {id}`.",
    "left_out": "Some work is not in the diff. A follow-up can bring it in, or delete it.",
    "untested": "The changes are not tested. See the checks' output, or `treadle environment`.",
    "base_red": "No new failures, but tests that failed before the change still fail.",
    "unchanged": "No changes.",
    "failed": "The task failed. A follow-up goes on from there.",
    "cancelled": "The task was stopped. A follow-up goes on from there.",
}


def check_writable(patch: Path | None) -> None:
    """Checks the patch's path before the task runs, rather than after an hour of work."""
    if patch is not None:
        writable = os.access(patch if patch.exists() else patch.parent, os.W_OK)
        if patch.is_dir() or not (patch.parent.is_dir() and writable):
            raise TreadleError(f"The patch cannot be written to {patch}. Name a writable file.")


def wait_and_report(
    backend: Backend, task: Task, patch: Path | None, as_json: bool, *, started_here: bool
) -> None:
    tell(f"Task {task.id}", "dim")
    with backend.watch(task) as watch:
        task = follow(backend, task, watch, started_here=started_here)
        while not as_json and (resumed := _offer_to_continue(backend, task)):
            watch.resume()
            task = follow(backend, resumed, watch, started_here=started_here)
        if task.receipt:
            tell(ERASED, "red")
        elif patch and (problem := _write_patch(backend, task, patch)):
            tell(problem, "red")
            task.error = task.error or problem
        _report(backend, task, as_json)
    raise typer.Exit(exit_code(task))


def _offer_to_continue(backend: Backend, task: Task) -> Task | None:
    """Asks the person at the terminal whether a paused task is to go on. Returns it if so."""
    if not (task.outcome == "paused" and task.question and agrees("Continue?")):
        return None
    try:
        return backend.decide(task, Verdict(key=task.question.key, decision="once"))
    except TreadleError as error:
        tell(str(error), "yellow")
        now = backend.reload(task)  # Someone may have answered on the page meanwhile.
        return None if now.question == task.question else now


def run_checks_and_report(backend: Backend, task: Task, as_json: bool) -> None:
    """Runs the checks and exits with their result, however the agent's last turn ended."""
    attempts.require_pick(task)
    task = backend.check(task)
    with backend.watch(task) as watch:
        task = follow(backend, task, watch, started_here=True)
    if as_json:
        print(json.dumps(summary(task)), flush=True)
    print_proof(task.checks.proof)
    print_screenshots(task.checks.screenshots)
    if task.active:
        tell_unfinished(task)
    if task.status != "completed" or task.receipt:
        raise typer.Exit(1)
    if task.checks.outcome == "none" and any(
        r.outcome == "not_started" for r in task.checks.results
    ):
        raise typer.Exit(1)
    raise typer.Exit(CHECKS_FAILED if task.checks.outcome in _NOT_GREEN else 0)


def exit_code(task: Task) -> int:
    if task.status != "completed" or task.outcome == "cancelled" or task.receipt or task.error:
        return 1
    if task.awaits_pick:
        return NEEDS_PICK
    # If no test passes on either side, the checks' own outcome is `none`.
    if task.checks.outcome in _NOT_GREEN or any(r.already_failing for r in task.checks.results):
        return CHECKS_FAILED
    if task.review and task.is_review and task.review.state in ("failed", "stopped"):
        return 1
    return _REVIEW_CODES.get(task.outcome, 0)


def _write_patch(backend: Backend, task: Task, patch: Path) -> str:
    """Writes the patch. Returns an error message, or an empty string."""
    remedy = f"Get the patch with: treadle wait {task.short_id} --patch FILE"
    if task.awaits_pick:
        command = f"treadle pick {task.short_id} N --patch FILE"
        return f"No attempt is picked, so no patch is written. Get one with: {command}"
    try:
        patch.write_bytes(backend.patch(task))
    except OSError as error:
        return f"{patch}: {error.strerror}. {remedy}"
    except TreadleError as error:
        return f"{error} {remedy}"
    return ""


def _report(backend: Backend, task: Task, as_json: bool) -> None:
    compared = backend.comparison(task) if task.attempts and not task.receipt else None
    if as_json:
        more = {"comparison": compared.model_dump(mode="json")} if compared else {}
        print(json.dumps(summary(task) | more), flush=True)
    elif compared and task.awaits_pick:
        comparison.show(compared)
    elif task.answer:
        put(task.answer)
    if task.review:
        reviews.show(task.review, with_findings=not as_json, with_proof=task.is_review)
    if not (task.is_review and task.status == "completed"):
        _advise(task)


def _advise(task: Task) -> None:
    name = task.short_id
    if not (task.receipt or task.active) and attempts.advise(task):
        return
    tell_attachments(task)
    if task.seen:
        tell(str(task.seen), "dim")
    print_proof(task.checks.proof)
    print_screenshots(task.checks.screenshots)
    if task.active:
        tell_unfinished(task)
    elif task.outcome in _ADVICE and not task.receipt:
        tell(_ADVICE[task.outcome].format(id=name), "yellow")
    if task.unrecorded_work:
        tell(UNRECORDED, "yellow")
    elif (changes := task.changes).files and not task.under_way:
        files = "1 file" if changes.files == 1 else f"{changes.files} files"
        size = f"{files}, +{changes.added} -{changes.removed}"
        tell(f"Changed {size}. Next: `treadle apply {name}` or `treadle pr {name}`.", "dim")


def tell_unfinished(task: Task) -> None:
    tell(f"The task is not finished. Take it up with: treadle wait {task.short_id}", "yellow")


def summary(task: Task) -> dict[str, Any]:
    review = {"review": task.review.model_dump()} if task.review else {}
    attachments = [each.model_dump() for each in task.attachments]
    return (
        {
            "thread": str(task.id),
            "status": task.status,
            "outcome": task.outcome,
            "checks": task.checks.model_dump(),
            "answer": task.answer,
            "seen": task.seen.model_dump() if task.seen else None,
            "left_out": [each.model_dump() for each in task.left_out],
            "error": ERASED if task.receipt else task.error,
            "usage": task.usage.model_dump(),
        }
        | attempts.summary(task)
        | review
        | ({"attachments": attachments} if attachments else {})
    )
