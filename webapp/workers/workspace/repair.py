"""Has the task's model repair a setup that failed its proof, within a budget of its own."""

import time
import uuid
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from django.db import Error
from django.db.models import Count, F, Sum

from agent_worker.answers.reminders import NoAnswer
from agent_worker.environment.checks import read_checks
from agent_worker.environment.definition import Definition
from agent_worker.environment.repair.agent import Asked, run_repair
from agent_worker.environment.repair.tries import MAX_TRIES, Audit, Trial, Tries
from agent_worker.events import Repair
from agent_worker.history.items import BYTES_PER_TOKEN, Json
from agent_worker.history.window import RequestConfig
from agent_worker.lib.stop import Stopped
from agent_worker.limits import Budget, LimitReached
from agent_worker.model.protocols import PROTOCOLS
from agent_worker.repeats import Stuck
from agent_worker.rules import Rules
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.tools import ToolContext
from webapp.lib import disk
from webapp.lib.db.connections import is_outage, release_connection
from webapp.providers.connecting import refresh_window
from webapp.threads.models import REPAIR, Thread
from webapp.workers.turn.context import TurnContext
from webapp.workers.turn.failures import explain_failure
from webapp.workers.turn.guard import TurnGuard
from webapp.workers.turn.lease import LeaseLost
from webapp.workers.turn.protocols import on_any_protocol
from webapp.workers.workspace.repair_journal import (
    RepairJournal,
    end_lost_repair,
    end_open_calls,
    repairs_of_turn,
)

__all__ = ["Audit", "RepairResult", "Trial", "repair_setup"]

MAX_STEPS = 20
MAX_TOKENS = 300_000
MAX_DOLLARS = Decimal(1)
MAX_SECONDS = 15 * 60
MAX_STARTS = 2
"""In one turn. A repair that lost its worker starts once more, on what is left of the budget."""
OUTPUT_BYTES = 8000

Scratch = Callable[[TurnContext, Definition, frozenset[str]], AbstractContextManager[Sandbox]]
"""Opens a clean checkout of the default branch, with no secrets and only these hosts."""
Prove = Callable[[TurnContext, Definition, frozenset[str], Audit], Trial]
"""Sets up a candidate under the same rules, runs its checks in a fresh sandbox, and audits that."""


class RepairResult(NamedTuple):
    definition: Definition | None
    refused: list[str]
    """The hosts that the model or its scripts asked for in vain."""
    reason: str = ""
    """Why there is no definition. These are Treadle's words, with nothing from the thread."""
    conclusive: bool = True
    """False if the model had no fair try, so that a later task may try again."""


def repair_setup(
    context: TurnContext,
    failed: Definition,
    log: str,
    hosts: Collection[str],
    *,
    scratch: Scratch,
    prove: Prove,
) -> RepairResult:
    """Returns a definition that `prove` has passed, or why there is none.

    It raises only what ends any turn: a stop, a lost lease, a database outage or a full disk.
    """
    if not read_checks(failed.checks):  # Any script that exits with 0 would pass.
        return RepairResult(None, [], "There is no check that could prove a repair.")
    if context.thread.model.provider.scripted:
        return RepairResult(None, [], "The sample model cannot repair a setup.", conclusive=False)
    context.journal.add_events(end_lost_repair(_current(context)))  # As after a database outage.
    earlier = repairs_of_turn(_current(context))
    if len(earlier) >= MAX_STARTS or any(each.state == "failed" for each in earlier):
        return RepairResult(None, [], "The repair did not finish.", conclusive=False)
    key = uuid.uuid4().hex[:12]
    context.journal.add_events([Repair(key=key, state="running")])
    try:
        with context.stop.within(_seconds_allowed(context)) as stop:
            journal = RepairJournal(context, key)
            own = replace(context, journal=journal, stop=stop)
            allowed = frozenset(hosts)
            tries = Tries(failed, lambda new, audit: prove(own, new, allowed, audit), stop)
            error = _attempt(own, journal, tries, log, allowed, scratch)
        if not tries.working:
            context.stop.check()
    except Exception:
        with suppress(Error):
            context.journal.add_events(end_lost_repair(_current(context)))
        raise
    reason, conclusive = _why_not(tries, error)
    if not conclusive and error and not isinstance(error, Stopped):
        journal.add_events([context.notice(explain_failure(context.thread, error))])
    refused = sorted(journal.refused - allowed)
    ended = Repair(
        key=key, state="failed" if reason else "repaired", reason=reason, refused=refused
    )
    context.journal.add_events([*end_open_calls(_current(context), key), ended])
    return RepairResult(tries.working, refused, reason, conclusive)


class _OverBudget(LimitReached):
    """The repair's own budget is spent, as opposed to the team's."""


class _Guard(TurnGuard):
    """Adds the repair's budget to what holds for every request. It counts across claims."""

    def __init__(self, context: TurnContext) -> None:
        super().__init__(context.lease)
        self._context = context

    def before_request(self, config: RequestConfig) -> float:
        steps, team = self._context.turn.steps.filter(cause=REPAIR), self._context.thread.team
        spent = steps.aggregate(
            count=Count("pk"),
            tokens=Sum(F("input_tokens") + F("output_tokens"), default=0),
            dollars=Sum("cost", default=0),
        )
        release_connection()
        for used, ours, teams, unit in (
            (spent["count"], MAX_STEPS, team.max_steps, "steps"),
            (spent["tokens"], MAX_TOKENS, team.max_tokens, "tokens"),
            (spent["dollars"], MAX_DOLLARS, team.pause_dollars, "money"),
        ):
            if used >= min(ours, teams or ours):
                raise _OverBudget(f"The repair used up its budget of {unit}.")
        return super().before_request(config)


def _attempt(
    context: TurnContext,
    journal: RepairJournal,
    tries: Tries,
    log: str,
    hosts: frozenset[str],
    scratch: Scratch,
) -> Exception | None:
    """Runs the agent, and returns what ended it unless the model did."""
    model = context.thread.model
    protocol = model.provider.protocol
    try:
        refresh_window(model, context.stop)
        with scratch(context, tries.failed, hosts) as sandbox:
            rules = Rules(hosts=tuple(sorted(hosts)))
            sandbox.set_rights(rules.rights)
            size = min(OUTPUT_BYTES, model.window * BYTES_PER_TOKEN // 8)
            tools = ToolContext(sandbox, context.masker, context.stop, size, rules)

            def run() -> str:
                run_repair(_asked(context), tools, journal, Budget(), tries, log)
                return ""

            on_any_protocol(context, run)
    except Exception as error:
        if isinstance(error, LeaseLost) or is_outage(error) or disk.as_full_disk(error):
            raise
        return error
    finally:
        # The task has chosen its endpoint already, and must be free to try the other protocols.
        model.provider.protocol = protocol
    return None


def _asked(context: TurnContext) -> Asked:
    model = context.thread.model
    endpoint = model.provider.endpoint()

    def configure(instructions: str, tools: list[Json]) -> RequestConfig:
        return PROTOCOLS[endpoint.dialect.protocol].request_config(
            origin=REPAIR,
            dialect=endpoint.dialect,
            model=model.name,
            instructions=instructions,
            tools=tools,
            cache_key=f"{context.thread.pk}-{REPAIR}",
            effort=model.reasoning_effort,
        )

    client = context.model_client(endpoint, _Guard(context))
    return Asked(client, endpoint.dialect, configure, model.compaction_limit, model.window)


def _why_not(tries: Tries, error: Exception | None) -> tuple[str, bool]:
    """Returns why nothing works, or "", and whether another repair would end the same way."""
    if tries.working:
        return "", True
    match error:
        case None | Stuck() | NoAnswer():
            return "The model found no setup that works.", True
        case Stopped() if tries.all_failed:
            return f"None of the model's {MAX_TRIES} scripts worked.", True
        case Stopped():
            return "The repair ran out of time.", True
        case _OverBudget():
            return str(error), True
        case LimitReached():
            return "A limit of the team's ended the repair.", False
    return "An error ended the repair.", False


def _seconds_allowed(context: TurnContext) -> float:
    """Leaves the task two thirds of the time that its turn has left."""
    if not (minutes := context.thread.team.max_minutes):
        return MAX_SECONDS
    worked = context.turn.worked_seconds + time.monotonic() - context.lease.began
    return min(MAX_SECONDS, (minutes * 60 - worked) / 3)


def _current(context: TurnContext) -> Thread:
    with context.lease.writing() as thread:
        return thread
