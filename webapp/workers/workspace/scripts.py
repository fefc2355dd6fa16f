"""Runs an environment's script or check in a sandbox, and shows it in the transcript."""

import uuid
from collections.abc import Mapping

from agent_worker.environment.check_output import Finding, classify
from agent_worker.environment.checks import Check
from agent_worker.events import CallStarted, Live
from agent_worker.reports.hooks import hooked_command
from agent_worker.reports.results import Report
from agent_worker.sandbox.protocol import Command, Finished, Sandbox
from agent_worker.tools import Result, ToolContext
from agent_worker.tools.output import LiveOutput, bounded
from webapp.lib import disk
from webapp.workers.turn.context import TurnContext

TAIL_LINES = 60
TAIL_CHARACTERS = 6000


def run_script(
    context: TurnContext,
    sandbox: Sandbox,
    title: str,
    script: str,
    seconds: float,
    secrets: Mapping[str, str] | None = None,
    tool: str = "script",
) -> Result:
    command = Command(["bash", "-ec", script], seconds, env=secrets or {})
    return _run(context, sandbox, title, command, tool)[0]


def _run(
    context: TurnContext, sandbox: Sandbox, title: str, command: Command, tool: str
) -> tuple[Result, Finished]:
    started = CallStarted(key=uuid.uuid4().hex, tool=tool, title=context.masker.mask(title))
    context.journal.add_events([started])
    live = LiveOutput(context.masker, lambda text: context.journal.show([Live("output", text)]))
    result = Result("", "failed")
    try:
        finished = sandbox.run(command, context.stop, live)
        output = bounded(finished, ToolContext(sandbox, context.masker, context.stop))
        result = Result(output, "failed", exit_code=finished.exit_code, seconds=finished.seconds)
        if finished.ok or finished.ended == "timed_out":
            result.outcome = "ok" if finished.ok else "timed_out"
        elif finished.ended == "stopped":
            result.outcome, result.exit_code = "interrupted", None
    finally:
        context.journal.add_events([result.event(started)])
    context.stop.check()
    if not finished.ok:  # Now, since the sandbox's files free some space when they go.
        disk.require_room()
    return result, finished


def run_check(context: TurnContext, sandbox: Sandbox, check: Check, remark: str = "") -> Result:
    title = check.command + remark
    return run_script(context, sandbox, title, check.command, check.seconds, tool="check")


def run_check_with_report(
    context: TurnContext,
    sandbox: Sandbox,
    check: Check,
    remark: str = "",
    *,
    keep_going: bool = False,
) -> tuple[Result, Report | None]:
    """Runs a check, and also returns its results test by test if its runners give any.

    With `keep_going`, pytest and unittest go on past a failure or a file that does not import.
    That can change the exit code, so it is for runs of which only the report counts.
    """
    from agent_worker.reports.collect import read_report  # Its parsers are slow to load.

    command = hooked_command(sandbox, check, context.stop, keep_going)
    result, finished = _run(context, sandbox, check.command + remark, command, "check")
    return result, read_report(sandbox, check, finished, context.masker, context.stop)


def finding_of(result: Result) -> Finding:
    return classify(result.output, result.exit_code, timed_out=result.outcome == "timed_out")


def tail_of(output: str) -> str:
    return "\n".join(output.rstrip().split("\n")[-TAIL_LINES:])[-TAIL_CHARACTERS:]
