"""Starts, follows and prints evals, through either back end."""

import json
import re
import signal
import time
from collections.abc import Sequence
from uuid import UUID

import typer
from rich.table import Table

from agent_worker.errors import TreadleError
from webapp.api.bodies import NewEval
from webapp.cli.backend import Backend, Evals
from webapp.cli.connection import Unavailable
from webapp.cli.signals import catch_signals
from webapp.cli.tasks import valid
from webapp.cli.terminal import confirm, console, inert, put, tell
from webapp.evals.report import EvalReport

POLL_SECONDS = 0.5
OUTAGE_SECONDS = 60
_STYLES = {"solved": "green", "unsolved": "yellow", "error": "red"}


def start(
    backend: Backend, address: str | None, last: int, models: list[str], *, ask: bool, as_json: bool
) -> None:
    names = [name.strip() for each in models for name in each.split(",") if name.strip()]
    body = valid(
        NewEval, {"repository": backend.repository(address), "last": last, "models": names}
    )
    evals = backend.evals()
    tell(evals.estimate(body).summary)
    if ask:
        confirm("Start it?")
    _follow_and_print(evals, evals.start(body), as_json)


def resume(evals: Evals, typed: str, as_json: bool) -> None:
    _follow_and_print(evals, evals.act(_find(evals, typed), "resume"), as_json)


def show(evals: Evals, typed: str, as_json: bool) -> None:
    _print(evals.report(_find(evals, typed)), as_json)


def stop(evals: Evals, typed: str, as_json: bool) -> None:
    _print(evals.act(_find(evals, typed), "stop"), as_json)


def erase(evals: Evals, typed: str, *, ask: bool, as_json: bool) -> None:
    found = _find(evals, typed)
    if ask:
        confirm("Erase its transcripts, commit messages and test names for good?")
    report = evals.act(found, "erase")
    if as_json:
        print(report.model_dump_json())
    tell("The eval is erased. Only its figures are left.")


def print_list(evals: Evals, as_json: bool) -> None:
    found = evals.summaries()
    if as_json:
        print(json.dumps([each.model_dump(mode="json") for each in found]))
    elif found:
        rows = [(e.short_id, e.state, e.repository, ", ".join(e.models)) for e in found]
        _print_table(("ID", "STATE", "REPOSITORY", "MODELS"), rows)
    else:
        tell("No evals yet. In a checkout, start one with: treadle eval --model A --model B")


def _find(evals: Evals, typed: str) -> UUID:
    """Finds an eval by its id, the start of its id, or the address of its page."""
    wanted = re.split(r"[?#]", typed.strip().lower())[0].rstrip("/").rpartition("/")[2]
    found = evals.summaries(wanted) if re.fullmatch(r"[0-9a-f][0-9a-f-]{3,35}", wanted) else []
    if len(found) != 1:
        problem = "More than one eval begins with" if found else "There is no eval"
        raise TreadleError(f"{problem} {typed!r}. `treadle eval --list` shows the ids.")
    return found[0].id


def _follow_and_print(evals: Evals, report: EvalReport, as_json: bool) -> None:
    tell(f"Eval {report.id}", "dim")
    report = _follow(evals, report)
    _print(report, as_json)
    raise typer.Exit(0 if report.state == "finished" and report.compared else 1)


def _follow(evals: Evals, report: EvalReport) -> EvalReport:
    """Prints what happens until the eval ends. Ctrl-C stops it, and other signals leave it."""
    told: set[str] = set()
    with evals.working() as work:
        signals, is_stopping, heard_at = catch_signals(evals.hurry), False, time.monotonic()
        while report.is_active:
            try:
                if signals == [signal.SIGINT] and not is_stopping:
                    tell("Stopping. The work so far is kept.", "yellow")
                    evals.act(report.id, "stop")
                    is_stopping = True
                elif signals and signals != [signal.SIGINT]:
                    evals.hurry()
                    break
                work()
                time.sleep(POLL_SECONDS)
                report, heard_at = evals.report(report.id), time.monotonic()
            except Unavailable as error:  # The server may be restarting, and the eval goes on.
                if signals or time.monotonic() - heard_at > OUTAGE_SECONDS:
                    tell(str(error), "red")
                    break
            _tell_news(report, told)
    return report


def _tell_news(report: EvalReport, told: set[str]) -> None:
    lines = [
        (f"Passed over {each.commit[:10]} {each.subject}. {each.explanation}.", "dim")
        for each in report.passed_over
    ]
    for case in report.cases:
        name = case.commit[:10]
        lines.append((f"Case {name} {case.subject}", "cyan"))
        for run in (each for each in case.runs if each.result in _STYLES):
            said = f"  {name}, {run.model}: {run.label}. {run.detail}".rstrip()
            lines.append((said, _STYLES[run.result]))
    news = [(text, style) for text, style in lines if text not in told]
    for text, style in news:
        tell(text, style)
        told.add(text)
    if news and report.is_active:
        tell(report.progress, "dim")


def _print(report: EvalReport, as_json: bool) -> None:
    if as_json:
        print(report.model_dump_json(), flush=True)
    else:
        put(report.headline, "bold")
        if report.compared:
            rows = [
                (s.model, f"{s.solved} of {s.cases}", s.interval, s.cost_each, s.time_each)
                for s in report.scores
            ]
            _print_table(("MODEL", "SOLVED", "95% INTERVAL", "COST A CASE", "TIME A CASE"), rows)
        for text in (*(each.summary for each in report.comparisons), *report.notes):
            put(text)
    tell(report.progress, "dim")
    command = f"treadle eval --resume {report.short_id}"
    if report.state == "finished":
        if report.can_resume:
            tell(f"Try the failed runs again with: {command}", "yellow")
    elif report.can_resume or report.is_active:
        tell(f"{report.why_stopped or 'It is not finished.'} Go on with: {command}", "yellow")
    else:
        tell(report.why_stopped, "yellow")


def _print_table(head: tuple[str, ...], rows: Sequence[Sequence[str]]) -> None:
    table = Table(*head, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(inert, row))
    console(stderr=False).print(table)
