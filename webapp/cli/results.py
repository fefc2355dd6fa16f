"""Sees a turn through, and hands over what came of it: answer, patch, JSON and exit code."""

import json
import os
from pathlib import Path
from typing import Any

import typer

from agent_worker.errors import TreadleError
from webapp.api.schemas import Task
from webapp.cli.backend import Backend
from webapp.cli.progress import follow
from webapp.cli.terminal import put, tell

ERASED = "The task has been erased."


def check_writable(patch: Path | None) -> None:
    """Before the task, rather than after an hour of it."""
    if patch is not None:
        writable = os.access(patch if patch.exists() else patch.parent, os.W_OK)
        if patch.is_dir() or not (patch.parent.is_dir() and writable):
            raise TreadleError(f"The patch cannot be written to {patch}. Name a writable file.")


def see_through(
    backend: Backend, task: Task, patch: Path | None, as_json: bool, *, started_here: bool
) -> None:
    tell(f"Task {task.id}", "dim")
    with backend.watch(task) as watch:
        task = follow(backend, task, watch, started_here=started_here)
        if task.receipt:
            tell(ERASED, "red")
        elif patch and (problem := _write_patch(backend, task, patch)):
            tell(problem, "red")
            task.error = task.error or problem
        _report(task, as_json)
    raise typer.Exit(0 if task.status == "completed" and not (task.receipt or task.error) else 1)


def _write_patch(backend: Backend, task: Task, patch: Path) -> str:
    """Returns what went wrong, if anything did."""
    remedy = f"Get the patch with: treadle wait {task.short_id} --patch FILE"
    try:
        patch.write_bytes(backend.patch(task))
    except OSError as error:
        return f"{patch}: {error.strerror}. {remedy}"
    except TreadleError as error:
        return f"{error} {remedy}"
    return ""


def _report(task: Task, as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary(task)), flush=True)
    elif task.answer:
        put(task.answer)
    name = task.short_id
    if task.status == "waiting":
        tell(f"Answer with `treadle approve {name}` or `treadle deny {name}`.", "yellow")
    elif task.active:
        tell_unfinished(task)
    elif (changes := task.changes).files:
        size = (
            f"{changes.files} file{'s' * (changes.files > 1)}, +{changes.added} -{changes.removed}"
        )
        tell(f"Changed {size}. Next: `treadle apply {name}` or `treadle pr {name}`.", "dim")


def tell_unfinished(task: Task) -> None:
    tell(f"The task is not finished. Take it up with: treadle wait {task.short_id}", "yellow")


def summary(task: Task) -> dict[str, Any]:
    return {
        "thread": str(task.id),
        "status": task.status,
        "answer": task.answer,
        "error": ERASED if task.receipt else task.error,
        "usage": task.usage.model_dump(),
    }
