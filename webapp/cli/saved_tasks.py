"""Finds and prints saved tasks, through either back end."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import to_jsonable_python

from agent_worker.errors import TreadleError
from webapp.cli.backend import Backend, SavedTasks
from webapp.cli.prompt import read_prompt
from webapp.cli.terminal import put
from webapp.saved_tasks.schemas import RunInfo, SavedTaskInfo

SHOWN_RUNS = 20
_RULES = ("mode", "policy", "folder", "effort", "web_search")


def find(backend: SavedTasks, typed: str) -> SavedTaskInfo:
    """Finds a saved task by its name, its id, how its id begins, or its page's address."""
    text, everything = " ".join(typed.casefold().split()), backend.all()
    prefix = text.rstrip("/").rpartition("/")[2]
    found = [each for each in everything if each.name.casefold() == text]
    found = found or [x for x in everything if len(prefix) >= 4 and str(x.id).startswith(prefix)]
    if not found:
        raise TreadleError(f"There is no saved task {typed!r}. `treadle saved list` names them.")
    if len(found) > 1:
        ids = ", ".join(str(each.id)[:8] for each in found)
        raise TreadleError(f"Several saved tasks match that. Give one of their ids: {ids}.")
    return found[0]


def fields_of(backend: Backend, flags: dict[str, Any]) -> dict[str, Any]:
    """Turns the flags that were given into a request's fields."""
    given = {name: value for name, value in flags.items() if value is not None}
    if "prompt" in given:
        given["prompt"] = read_prompt(given["prompt"])
    for name in {"repositories", "references"} & given.keys():
        given[name] = [backend.repository(each) for each in given[name] if each]
    given["rules"] = {name: given.pop(name) for name in _RULES if name in given}
    return given


def print_json(value: object) -> None:
    print(json.dumps(to_jsonable_python(value)))


def print_list(everything: Sequence[SavedTaskInfo]) -> None:
    for each in sorted(everything, key=lambda each: each.name.casefold()):
        when = f"next on {_time(each.next_runs[0], each.time_zone)}" if each.next_runs else ""
        if any(repository.paused for repository in each.repositories):
            when = f"partly paused, {when}".strip(", ")
        put(f"{str(each.id)[:8]}  {each.name}  {'paused' if each.paused else when}".strip())


def print_one(saved: SavedTaskInfo, as_json: bool) -> None:
    if as_json:
        print_json(saved)
        return
    put(f"{str(saved.id)[:8]}  {saved.name}", "bold")
    names = [f"{x.name} (paused)" if x.paused else x.name for x in saved.repositories]
    facts = {
        "Paused": saved.paused,
        "Runs in": ", ".join(names),
        "Also reads": ", ".join(each.name for each in saved.references),
        "Owner": saved.owner,
        "Changes": "are published" if saved.publish else "wait for someone to publish them",
        "Schedule": saved.schedule and f"{saved.schedule_in_words}, {saved.time_zone}",
        "Next runs": "; ".join(_time(each, saved.time_zone) for each in saved.next_runs[:3]),
        "Webhook": f"{saved.webhook.url} {saved.webhook.refusal}".strip() if saved.webhook else "",
    }
    for label, value in facts.items():
        if value:
            put(f"{label}: {value}", "yellow" if label == "Paused" else "")


def print_runs(runs: Sequence[RunInfo], time_zone: str) -> None:
    for run in runs:
        about = run.reason or f"{str(run.task)[:8]} {run.pull_url}".strip()
        when = _time(run.created_at, time_zone)
        line = f"{when}  {run.cause}  {run.repository.name}  {run.label}: {about}"
        put(line, "red" if run.state == "failed" else "")


def _time(moment: datetime, time_zone: str) -> str:
    return f"{moment.astimezone(ZoneInfo(time_zone)):%a %Y-%m-%d %H:%M %Z}"
