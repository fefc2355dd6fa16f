"""What the commands about tasks do, the same on a home and on a server."""

import json
import os
import re
import time
from pathlib import Path
from typing import Any, Literal, TypeVar

import typer
from pydantic import ValidationError
from rich.table import Table

from agent_worker.errors import TreadleError
from webapp.api.bodies import Message, NewTask, Verdict
from webapp.api.schemas import Task
from webapp.cli.backend import Backend
from webapp.cli.progress import follow
from webapp.cli.terminal import console, inert, put, tell
from webapp.repos.address import is_only_an_issue

Body = TypeVar("Body", bound=Message)

CANCEL_SECONDS = 5
ERASED = "The task has been erased."


def short(task: Task) -> str:
    return str(task.id)[:8]


def find(backend: Backend, text: str) -> Task:
    """By its id, the start of its id, or the address of its page."""
    wanted = re.split(r"[?#]", text.strip().lower())[0].rstrip("/").rpartition("/")[2]
    matches = []
    if re.fullmatch(r"[0-9a-f][0-9a-f-]{3,35}", wanted):
        matches = backend.tasks(archived=None, prefix=wanted)
    if len(matches) != 1:
        problem = "More than one task begins with" if matches else "There is no task"
        raise TreadleError(f"{problem} {text!r}. `treadle list` shows the ids.")
    return matches[0]


def refuse_if_erased(task: Task) -> None:
    if task.receipt:
        raise TreadleError("This task has been erased. Only its receipt is left.")


def start(backend: Backend, address: str | None, **given: Any) -> Task:
    body = _valid(NewTask, given)
    # An issue's address names its repository, wherever the command runs.
    if address is not None or not is_only_an_issue(body.prompt.strip().partition("\n")[0]):
        body.repository = backend.repository(address)
    task = backend.start(body)
    if (url := task.repository.url).startswith("/"):
        tell(f"The task sees what is committed in {url}.", "dim")
    else:
        tell(
            f"The task sees what is pushed to {task.branch or 'the default branch'} of {url}.",
            "dim",
        )
    if task.zdr:
        days = task.idle_days
        tell(
            f"Zero data retention: the task is erased once closed, or idle for {days} days.", "dim"
        )
    return task


def follow_up(backend: Backend, task: Task, **given: Any) -> Task:
    return backend.follow_up(task, _valid(Message, given))


def _valid(shape: type[Body], given: dict[str, Any]) -> Body:
    try:
        return shape(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise TreadleError(f"The {fault['loc'][0]} cannot be used. {fault['msg']}.") from None


def decide(
    backend: Backend, task: Task, decision: Literal["once", "thread", "denied"], message: str
) -> Task:
    refuse_if_erased(task)
    if (question := backend.reload(task).question) is None:
        raise TreadleError(f"The task is not waiting for an approval: it is {task.status}.")
    return backend.decide(task, Verdict(key=question.key, decision=decision, message=message))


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
    remedy = f"Get the patch with: treadle wait {short(task)} --patch FILE"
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
    name = short(task)
    if task.status == "waiting":
        tell(f"Answer with `treadle approve {name}` or `treadle deny {name}`.", "yellow")
    elif task.active:
        tell(f"The task is not finished. Take it up with: treadle wait {name}", "yellow")
    elif (changes := task.changes).files:
        size = (
            f"{changes.files} file{'s' * (changes.files > 1)}, +{changes.added} -{changes.removed}"
        )
        tell(f"Changed {size}. Next: `treadle apply {name}` or `treadle pr {name}`.", "dim")


def summary(task: Task) -> dict[str, Any]:
    return {
        "thread": str(task.id),
        "status": task.status,
        "answer": task.answer,
        "error": ERASED if task.receipt else task.error,
        "usage": task.usage.model_dump(),
    }


def print_list(backend: Backend, as_json: bool, *, archived: bool) -> None:
    tasks = backend.tasks(archived=archived, results=as_json)
    tasks.sort(key=lambda task: task.active_at, reverse=True)
    if as_json:
        print(json.dumps([summary(task) for task in tasks]))
    elif tasks:
        table = Table("ID", "STATUS", "REPOSITORY", "TASK", box=None, pad_edge=False)
        table.columns[0].no_wrap = table.columns[1].no_wrap = True
        for each in tasks:
            status = "erased" if each.receipt else each.status
            title = "[ZDR] " * each.zdr + each.title
            table.add_row(*map(inert, (short(each), status, each.repository.name, title)))
        console(stderr=False).print(table)
    elif archived:
        tell("No task is archived.")
    else:
        tell('No tasks yet. In a checkout, start one with: treadle run "What to do"')


def cancel(backend: Backend, task: Task) -> None:
    refuse_if_erased(task)
    if not task.under_way:
        return tell(f"The task is not running: it is {task.status}.")
    task = backend.stop(task)
    deadline = time.monotonic() + CANCEL_SECONDS
    while task.under_way and time.monotonic() < deadline:
        time.sleep(0.1)
        task = backend.reload(task)
    if task.active:
        return tell("The stop is recorded. It takes effect when a worker sees it.")
    return tell(f"The task is {task.status}. Its work so far is kept.")
