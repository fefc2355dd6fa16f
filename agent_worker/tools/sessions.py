"""`exec_command` and `write_stdin`: programs that go on running, on a terminal."""

import json
import random
from dataclasses import replace
from posixpath import join
from typing import Annotated

from pydantic import AfterValidator, AliasChoices, Field

from agent_worker.sandbox.protocol import Command, SandboxLost
from agent_worker.tools.base import Result, Session, ShowOutput, Tool, ToolContext
from agent_worker.tools.output import LiveOutput, bounded, coloured, readable
from agent_worker.tools.safe_commands import only_reads
from agent_worker.tools.shell import STOPPED, refuse_bare_patch, runnable

MAX_SESSIONS = 64
LONGEST_WAIT_MS = 300_000
CTRL_C = "\x03"
NOT_TRUSTED = (
    "Nothing was typed: this session began before calls needed the user's approval. You can still "
    "read its output or send Ctrl-C. To type more, start a new one."
)


class ExecCommand(Tool):
    name = "exec_command"
    description = (
        "Starts a bash command on a terminal, for servers, watchers and interactive programs. "
        "Returns its output so far, and a session ID for write_stdin if it is still running."
    )
    properties = {
        "cmd": {"type": "string"},
        "workdir": {"type": "string"},
        "yield_time_ms": {"type": "number", "description": "How long to wait. Default: 10000."},
    }
    parallel = True

    cmd: Annotated[str, AfterValidator(refuse_bare_patch)] = Field(
        min_length=1, validation_alias=AliasChoices("cmd", "command")
    )
    workdir: str | None = None
    yield_time_ms: float | None = Field(None, ge=0)

    def title(self) -> str:
        return f"cd {self.workdir} && {self.cmd}" if self.workdir else self.cmd

    def needs_trust(self) -> str:
        # Allowing a session also allows whatever is typed into it later.
        return "" if only_reads(["bash", "-c", self.cmd]) else f"terminal: {self.title()}"

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        if len(context.sessions) >= MAX_SESSIONS:
            numbers = ", ".join(map(str, context.sessions))
            return Result(f"Too many sessions are open. End or poll some of: {numbers}.", "failed")
        cwd = join(context.cwd, self.workdir or "")
        command = Command(["bash", "-c", self.cmd], 0, cwd, terminal=True)
        process = context.sandbox.start(runnable(command, context.rules))
        # Not counted from 1, or a number from an earlier sandbox would reach a new session.
        number = random.randrange(10**5, 10**6)
        context.sessions[number] = Session(process, is_trusted=context.rules.policy == "untrusted")
        return _collect(context, number, self.yield_time_ms or 10_000, show)


class WriteStdin(Tool):
    name = "write_stdin"
    description = (
        "Types into a session and returns its new output. With no chars, it only waits for output. "
        'End a line with "\\n". "\\u0003" is Ctrl-C, and "\\u0004" ends the input.'
    )
    properties = {
        "session_id": {"type": "number"},
        "chars": {"type": "string"},
        "yield_time_ms": {
            "type": "number",
            "description": "How long to wait. Default: 250 after typing, else 5000.",
        },
    }

    session_id: int
    chars: str | None = Field(None, max_length=100_000)
    yield_time_ms: float | None = Field(None, ge=0)

    def title(self) -> str:
        typed = json.dumps(self.chars, ensure_ascii=False)
        return (
            f"type {typed} into session {self.session_id}"
            if self.chars
            else f"wait for session {self.session_id}"
        )

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        if self.session_id not in context.sessions:
            numbers = ", ".join(map(str, context.sessions)) or "none"
            return Result(f"There is no session {self.session_id}. Running: {numbers}.", "failed")
        session = context.sessions[self.session_id]
        needs_trust = context.rules.policy == "untrusted" and self.chars not in (None, "", CTRL_C)
        if needs_trust and not session.is_trusted:
            return Result(NOT_TRUSTED, "failed")
        if self.chars:
            session.process.write(self.chars.encode())
        wait = self.yield_time_ms or (250 if self.chars else 5000)
        return _collect(context, self.session_id, wait, show)


def _collect(context: ToolContext, number: int, wait_ms: float, show: ShowOutput) -> Result:
    session = context.sessions[number]
    live = LiveOutput(context.masker, show)
    live(session.held_back.encode())
    try:
        got = session.process.collect(min(wait_ms, LONGEST_WAIT_MS) / 1000, context.stop, live)
    except SandboxLost:
        del context.sessions[number]
        raise
    got = replace(got, head=session.held_back.encode() + got.head)
    result, printed = Result("", seconds=got.seconds), got.head + got.tail
    if got.ended == "running":
        last = "tail" if got.tail else "head"
        safe, session.held_back = context.masker.split_unfinished(readable(getattr(got, last)))
        got = replace(got, tail=safe.encode()) if got.tail else replace(got, head=safe.encode())
        status = f"Process running with session ID {number}"
    elif got.ended == "stopped":
        del context.sessions[number]
        result.outcome, status = "interrupted", STOPPED
    else:
        del context.sessions[number]
        result.exit_code, result.outcome = got.exit_code, "failed" if got.exit_code else "ok"
        status = f"Process exited with code {got.exit_code}"
    result.output = bounded(got, context).replace("\r\n", "\n")
    result.coloured = coloured(result.output, printed)
    result.preface = f"Wall time: {got.seconds:.1f} seconds\n{status}\nOutput:\n"
    return result
