"""Runs an environment's script or check in a sandbox, and shows it in the transcript."""

import uuid
from collections.abc import Mapping

from agent_worker.environment.checks import Check
from agent_worker.environment.proof import Finding, classify
from agent_worker.events import CallStarted, Live
from agent_worker.sandbox.protocol import Command, Sandbox
from agent_worker.tools import Result, ToolContext
from agent_worker.tools.output import LiveOutput, bounded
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
    started = CallStarted(key=uuid.uuid4().hex, tool=tool, title=context.masker.mask(title))
    context.journal.add_events([started])
    live = LiveOutput(context.masker, lambda text: context.journal.show([Live("output", text)]))
    result = Result("", "failed")
    try:
        command = Command(["bash", "-ec", script], seconds, env=secrets or {})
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
    return result


def run_check(context: TurnContext, sandbox: Sandbox, check: Check, remark: str = "") -> Result:
    title = check.command + remark
    return run_script(context, sandbox, title, check.command, check.seconds, tool="check")


def finding_of(result: Result) -> Finding:
    return classify(result.output, result.exit_code, timed_out=result.outcome == "timed_out")


def tail_of(output: str) -> str:
    return "\n".join(output.rstrip().split("\n")[-TAIL_LINES:])[-TAIL_CHARACTERS:]
