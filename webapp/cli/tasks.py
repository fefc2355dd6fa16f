"""What the commands about tasks do."""

import json
import os
import re
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import typer
from django.db import transaction
from rich.table import Table

from agent_worker.errors import TreadleError
from agent_worker.events import Decision
from agent_worker.rules import Rules
from webapp.accounts.access import current_team
from webapp.accounts.audit import audit
from webapp.accounts.models import User
from webapp.cli.follow import follow
from webapp.cli.home import NO_USAGE, setting_up
from webapp.cli.retention import catch_up
from webapp.cli.terminal import console, inert, put, tell
from webapp.providers.actions import import_from_environment
from webapp.providers.models import Model, Provider, offered_models
from webapp.repos.actions import attach_repository
from webapp.threads import actions
from webapp.threads.models import CLAIMED, Status, Thread, visible_threads
from webapp.threads.reading import note_opening
from webapp.threads.retention import idle_days
from webapp.threads.zdr import already_left, turn_on_zdr
from webapp.workers.tasks import claims

CANCEL_SECONDS = 5
ERASED = "The task has been erased."
NO_MODEL = (
    "No model is set up. Set TREADLE_MODEL, and OPENAI_API_KEY or OPENAI_BASE_URL; "
    "or connect a provider on the page that `treadle up` serves."
)


def find(owner: User, text: str) -> Thread:
    """By its id, the start of its id, or the address of its page."""
    catch_up(owner)
    wanted = text.strip().lower().rstrip("/").rpartition("/")[2]
    matches = []
    if re.fullmatch(r"[0-9a-f][0-9a-f-]{3,35}", wanted):
        matches = list(visible_threads(owner).filter(pk__startswith=wanted)[:2])
    if len(matches) != 1:
        problem = "More than one task begins with" if matches else "There is no task"
        raise TreadleError(f"{problem} {text!r}. `treadle list` shows the ids.")
    return matches[0]


def start(
    owner: User, address: str, branch: str, prompt: str, rules: dict[str, str], *, zdr: bool
) -> Thread:
    catch_up(owner)
    team = current_team(owner)
    named = _model_from_environment(owner)
    model = named or offered_models(team).first()
    if model is None:
        raise TreadleError(NO_MODEL)
    repository = attach_repository(owner, team, address)
    if repository.kind == "local":
        tell(f"The task sees what is committed in {repository.url}.", "dim")
    if not named and (zdr or team.zdr or repository.zdr):
        model = offered_models(team).filter(provider__zdr_approved=True).first() or model
    thread = actions.start_thread(
        owner, repository, model, prompt, branch, Rules.model_validate(rules), zdr=zdr
    )
    if thread.zdr:
        days = idle_days(team, zdr=True)
        tell(
            f"Zero data retention: the task is erased once closed, or idle for {days} days.", "dim"
        )
    return thread


def follow_up(
    owner: User, task_id: str, prompt: str, rules: dict[str, str], *, zdr: bool
) -> Thread:
    thread = find(owner, task_id)
    _send(owner, thread, prompt, rules, zdr=zdr)
    return thread


@transaction.atomic
def _send(owner: User, thread: Thread, prompt: str, rules: dict[str, str], *, zdr: bool) -> None:
    # A task whose model came from the environment follows the environment.
    sources = (Provider.Source.ENVIRONMENT, Provider.Source.COMMAND)
    follows = thread.model.provider.source in sources and not thread.under_way
    model = import_from_environment(thread.team, Provider.Source.COMMAND) if follows else None
    actions.change_rules(owner, thread, **rules)
    if zdr and not thread.zdr:
        turn_on_zdr(owner, thread)
        news = f"Zero data retention is on. {already_left(thread)}"
        transaction.on_commit(lambda: tell(news, "yellow"))
    actions.send_message(owner, thread, prompt, model)


def decide(owner: User, task_id: str, decision: Decision, message: str = "") -> Thread:
    thread = find(owner, task_id)
    thread.refuse_if_erased()
    question = thread.questions.filter(answered=False).first()
    if question is None:
        raise TreadleError(f"The task is not waiting for an approval: it is {thread.status}.")
    actions.decide(owner, thread, question.key, decision, message)
    return thread


def check_writable(patch: Path | None) -> None:
    """Before the task, rather than after an hour of it."""
    if patch is not None:
        writable = os.access(patch if patch.exists() else patch.parent, os.W_OK)
        if patch.is_dir() or not (patch.parent.is_dir() and writable):
            raise TreadleError(f"The patch cannot be written to {patch}. Name a writable file.")


def see_through(
    owner: User, thread: Thread, patch: Path | None, as_json: bool, *, started_here: bool
) -> None:
    tell(f"Task {thread.pk}", "dim")
    note_opening(owner, thread)
    with ExitStack() as workers:
        thread = follow(owner, thread, workers, started_here=started_here)
        _report(owner, thread, patch, as_json)
        if claims.count and Thread.objects.filter(status__in=CLAIMED).exists():
            tell("Letting the other tasks that run in this process finish their step.", "dim")
    raise typer.Exit(0 if thread.status == Status.COMPLETED and not thread.erased_at else 1)


def _report(owner: User, thread: Thread, patch: Path | None, as_json: bool) -> None:
    result, short = summary(thread), str(thread.pk)[:8]
    if thread.erased_at:
        tell(ERASED, "red")
    elif patch:
        try:
            patch.write_bytes(thread.patch())
            audit(owner, thread.team, "task.patch_downloaded", thread.pk)
        except OSError as error:
            raise TreadleError(
                f"{patch}: {error.strerror}. Get the patch with: treadle wait {short} --patch FILE"
            ) from None
    if as_json:
        print(json.dumps(result), flush=True)
    elif result["answer"]:
        put(result["answer"])
    if thread.status == Status.WAITING:
        tell(f"Answer with `treadle approve {short}` or `treadle deny {short}`.", "yellow")
    elif thread.active:
        tell(f"The task is not finished. Take it up with: treadle wait {short}", "yellow")


def summary(thread: Thread) -> dict[str, Any]:
    turn = thread.turn
    assert turn is not None
    if thread.erased_at:
        answer, error = "", ERASED
    else:
        answer, error = thread.key.text(turn.sealed_answer), thread.key.text(turn.sealed_error)
    return {
        "thread": str(thread.pk),
        "status": thread.status,
        "answer": answer or None,
        "error": error or None,
        "usage": {name: getattr(thread, name) for name in NO_USAGE},
    }


def print_list(owner: User, as_json: bool, *, archived: bool) -> None:
    catch_up(owner)
    threads = visible_threads(owner).filter(archived_at__isnull=not archived).order_by("-active_at")
    if as_json:
        print(json.dumps([summary(thread) for thread in threads]))
    elif threads:
        table = Table("ID", "STATUS", "REPOSITORY", "TASK", box=None, pad_edge=False)
        table.columns[0].no_wrap = table.columns[1].no_wrap = True
        for each in threads:
            status = "erased" if each.erased_at else each.status
            title = "[ZDR] " * each.zdr + each.title
            table.add_row(*map(inert, (str(each.pk)[:8], status, each.repository.name, title)))
        console(stderr=False).print(table)
    elif archived:
        tell("No task is archived.")
    else:
        tell('No tasks yet. Start one with: treadle run --repo . "What to do"')


def cancel(owner: User, task_id: str) -> None:
    thread = find(owner, task_id)
    thread.refuse_if_erased()
    if not thread.under_way:
        return tell(f"The task is not running: it is {thread.status}.")
    actions.stop_turn(owner, thread)
    deadline = time.monotonic() + CANCEL_SECONDS
    while thread.under_way and time.monotonic() < deadline:
        time.sleep(0.05)
        thread.refresh_from_db()
    if thread.active:
        return tell("The stop is recorded. It takes effect when a worker sees it.")
    return tell(f"The task is {thread.status}. Its work so far is kept.")


def _model_from_environment(owner: User) -> Model | None:
    with setting_up():
        return import_from_environment(current_team(owner), Provider.Source.COMMAND)
