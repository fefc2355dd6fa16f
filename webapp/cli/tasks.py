"""Finds, starts, answers, lists and stops tasks, through either back end."""

import json
import re
import time
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError
from rich.table import Table

from agent_worker.errors import TreadleError
from webapp.api.bodies import Host, Message, NewTask, Verdict
from webapp.api.schemas import Task
from webapp.cli import sending
from webapp.cli.attempts import require_pick
from webapp.cli.backend import Backend
from webapp.cli.results import summary
from webapp.cli.terminal import console, inert, tell
from webapp.repos.address import is_only_an_issue

Body = TypeVar("Body", bound=BaseModel)

CANCEL_SECONDS = 5


def find(backend: Backend, text: str) -> Task:
    """Finds a task by its id, the start of its id, or the address of one of its pages."""
    path = re.split(r"[?#]", text.strip().lower())[0].rstrip("/")
    in_address = re.search(r"/tasks/([0-9a-f-]{36})/", path)
    wanted = in_address[1] if in_address else path.rpartition("/")[2]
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


def start(
    backend: Backend,
    address: str | None,
    *,
    key: str = "",
    include_changes: bool = False,
    **given: Any,
) -> Task:
    body = valid(NewTask, given)
    # An issue's address names its repository, wherever the command runs.
    names_issue = is_only_an_issue(body.prompt.strip().partition("\n")[0])
    if address is not None or include_changes or not names_issue:
        body.repository = backend.repository(address)
    if body.models[1:] or (body.attempts or 1) > 1:
        tell(backend.estimate(body).summary)
    parcel = _add_changes(backend, body, address) if include_changes else None
    task = backend.start(body, key)
    if parcel:
        parcel.sent_to(task)
    else:
        _tell_source(task)
    if not include_changes:
        sending.warn_of_unsent(backend, task, address)
    _tell_retention(task)
    return task


def started_early(backend: Backend, address: str | None, reply: bytes) -> Task:
    """Reads the task that `start_early` has started, and says what `start` would have."""
    try:
        task = Task.model_validate_json(reply)
    except ValidationError:
        raise TreadleError(
            "The task has started, but the server runs another version of Treadle."
        ) from None
    _tell_source(task)
    sending.warn_of_unsent(backend, task, address)
    _tell_retention(task)
    return task


def _tell_source(task: Task) -> None:
    if (url := task.repository.url).startswith("/"):
        tell(f"The task sees what is committed in {url}.", "dim")
    else:
        tell(
            f"The task sees what is pushed to {task.branch or 'the default branch'} of {url}.",
            "dim",
        )


def _tell_retention(task: Task) -> None:
    if task.zdr:
        days = task.idle_days
        tell(
            f"Zero data retention: the task is erased once closed, or idle for {days} days.", "dim"
        )


def _add_changes(backend: Backend, body: NewTask, address: str | None) -> sending.Parcel | None:
    """Puts the checkout's work in the body, with the branch on which that work builds."""
    assert body.repository
    repository = backend.describe_repository(body.repository)
    checkout = sending.find_checkout(repository.url, address)
    body.branch = body.branch.strip().removeprefix("origin/") or checkout.own_branch()
    if parcel := sending.for_new_task(checkout, body.branch or repository.default_branch):
        body.changes = parcel.changes
    else:
        tell("The checkout has no changes to send.", "yellow")
    return parcel


def follow_up(backend: Backend, task: Task, *, include_changes: bool = False, **given: Any) -> Task:
    require_pick(task)
    body, parcel = valid(Message, given), None
    if include_changes:
        refuse_if_erased(task)
        parcel = sending.for_follow_up(backend, sending.find_checkout(task.repository.url), task)
        body.changes = parcel.changes if parcel else None
    task = backend.follow_up(task, body)
    if parcel:
        parcel.sent_to(task)
    elif include_changes:
        tell("The checkout has no new changes to send.", "yellow")
    else:
        sending.warn_of_unsent(backend, task)
    return task


def valid(shape: type[Body], given: dict[str, Any]) -> Body:
    try:
        return shape(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise TreadleError(f"The {fault['loc'][0]} cannot be used. {fault['msg']}.") from None


def decide(
    backend: Backend,
    task: Task,
    decision: Literal["once", "thread", "repository", "denied"],
    message: str,
) -> Task:
    refuse_if_erased(task)
    if task.awaits_pick and (waiting := [a for a in task.attempts if a.status == "waiting"]):
        names = ", ".join(f"{each.short_id} (attempt {each.number})" for each in waiting)
        raise TreadleError(f"Name the attempt that you answer. Waiting: {names}.")
    if task.outcome == "held":
        raise TreadleError(
            f"The task is waiting for approval to publish. See: treadle pr {task.short_id}"
        )
    if (question := backend.reload(task).question) is None:
        raise TreadleError(
            f"The task is not waiting for an approval. It reads {task.outcome_label!r}."
        )
    return backend.decide(task, Verdict(key=question.key, decision=decision, message=message))


def allow_host(backend: Backend, task: Task, host: str, *, for_repository: bool) -> Task:
    refuse_if_erased(task)
    require_pick(task)
    return backend.allow_host(task, valid(Host, {"host": host, "for_repository": for_repository}))


def print_list(backend: Backend, as_json: bool, *, archived: bool) -> None:
    tasks = backend.tasks(archived=archived, results=as_json)
    tasks.sort(key=lambda task: task.active_at, reverse=True)
    if as_json:
        print(json.dumps([summary(task) for task in tasks]))
    elif tasks:
        table = Table("ID", "STATUS", "REPOSITORY", "TASK", box=None, pad_edge=False)
        table.columns[0].no_wrap = table.columns[1].no_wrap = True
        for each in tasks:
            status = "Erased" if each.receipt else each.outcome_label
            title = f"[ZDR] {each.title}" if each.zdr else each.title
            title += f" ({len(each.attempts)} attempts)" if each.awaits_pick else ""
            table.add_row(*map(inert, (each.short_id, status, each.repository.name, title)))
        console(stderr=False).print(table)
    elif archived:
        tell("No task is archived.")
    else:
        tell('No tasks yet. In a checkout, start one with: treadle run "What to do"')


def cancel(backend: Backend, task: Task) -> None:
    refuse_if_erased(task)
    if not task.under_way:
        return tell(f"The task is not running. It reads {task.outcome_label!r}.")
    task = backend.stop(task)
    deadline = time.monotonic() + CANCEL_SECONDS
    while task.under_way and time.monotonic() < deadline:
        time.sleep(0.1)
        task = backend.reload(task)
    if task.active:
        return tell("The stop is recorded. It takes effect when a worker sees it.")
    if task.awaits_pick:
        return tell("No attempt is running now. Their work so far is kept.")
    return tell(f"The task is {task.status}. Its work so far is kept.")
