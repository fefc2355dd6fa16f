import json
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from posixpath import basename, join
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from agent_worker.events import Approval
from agent_worker.rules import Rules
from agent_worker.sandbox.addresses import ANY_HOST, clean_host
from agent_worker.sandbox.protocol import WORKSPACE, Command
from agent_worker.tools.base import Result, ShowOutput, Tool, ToolContext, ToolSpec, function
from agent_worker.tools.output import LiveOutput, bounded, coloured
from agent_worker.tools.safe_commands import confined, only_reads

STOPPED = "Stopped before it finished. It may have taken effect in part."
DEFAULT_TIMEOUT_MS = 120_000
MAX_TIMEOUT_MS = 3_600_000
# Linux takes 128 KiB in one argument, and a character is up to four bytes.
MAX_ARGUMENT_CHARACTERS = 30_000


def refuse_bare_patch(script: str) -> str:
    """Refuses a patch sent as a script, since a shell would run its context lines."""
    if script.lstrip().startswith("*** Begin Patch"):
        raise ValueError("this is a patch, not a command")
    return script


def split_long_script(argv: list[str]) -> list[str]:
    """Splits a script that is too long for one argument into pieces, which the shell joins."""
    size = MAX_ARGUMENT_CHARACTERS
    if basename(argv[0]) in ("apply_patch", "applypatch") and len(argv) == 2 and argv[1][size:]:
        argv = ["bash", "-c", f"printf %s {shlex.quote(argv[1])} | {shlex.quote(argv[0])}"]
    at = next((n + 1 for n, word in enumerate(argv[:-1]) if re.fullmatch(r"-[a-z]*c", word)), 0)
    if basename(argv[0]) not in ("bash", "sh", "dash", "zsh") or len(argv[at]) <= size:
        return argv
    script, name, *arguments = argv[at:] if argv[at + 1 :] else [argv[at], argv[0]]
    pieces = [script[start : start + size] for start in range(0, len(script), size)]
    joined = "".join(f"${{{n + 1}}}" for n in range(len(pieces)))
    return [*argv[:at], f'eval "shift {len(pieces)}; {joined}"', name, *pieces, *arguments]


def runnable(command: Command, rules: Rules) -> Command:
    """Returns a command of the model's in the form in which the sandbox is to run it."""
    command = confined(command, rules)
    return replace(command, argv=split_long_script(list(command.argv)))


class Shell(Tool):
    name = "shell"
    description = (
        "Runs a command in the sandbox and returns its exit code and its output, with stdout and "
        'stderr together. For shell syntax, use ["bash", "-c", "SCRIPT"].'
    )
    properties = {
        "command": {"type": "array", "items": {"type": "string"}},
        "workdir": {"type": "string", "description": "Default: the working directory."},
        "timeout_ms": {
            "type": "number",
            "description": f"Default: {DEFAULT_TIMEOUT_MS}. At most {MAX_TIMEOUT_MS}.",
        },
        "sandbox_permissions": {
            "type": "string",
            "enum": ["use_default", "require_escalated"],
            "description": "Ask the user for more rights, where your permissions say that you can.",
        },
        "justification": {"type": "string", "description": "With require_escalated: why."},
        "write": {"type": "boolean", "description": "With hosts: it must also write."},
        "hosts": {
            "type": "array",
            "items": {"type": "string"},
            "description": "With require_escalated: the hosts to reach, such as *.example.com.",
        },
    }
    parallel = True

    command: list[str] = Field(min_length=1)
    workdir: str | None = None
    timeout_ms: float | None = Field(None, ge=0)
    sandbox_permissions: str | None = None
    justification: str | None = None
    write: bool | None = None
    hosts: list[Annotated[str, AfterValidator(clean_host)]] | None = Field(None, max_length=20)

    @classmethod
    def simple_spec(cls, *, can_ask: bool) -> ToolSpec:
        """Offers the tool with a string for its command, and no argument that can be spared."""
        asking = ("sandbox_permissions", "justification", "write", "hosts") if can_ask else ()
        properties = {"command": {"type": "string"}} | {n: cls.properties[n] for n in asking}
        schema = {"type": "object", "properties": properties, "required": ["command"]}
        description = "Runs a bash command, and returns its exit code and output."
        return ToolSpec(function(cls.name, description, schema), cls.model_validate_json)

    @field_validator("command", mode="before")
    @classmethod
    def _as_argv(cls, command: object) -> object:
        """Makes arguments of a script, a script alone in an array, or an array inside a string."""
        if isinstance(command, str) and command.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):
                command = json.loads(command)
        if isinstance(command, list) and len(command) == 1:
            command = command[0]
        if not isinstance(command, str):
            return command
        return ["bash", "-c", command] if command.strip() else []

    @field_validator("command")
    @classmethod
    def _no_bare_patch(cls, argv: list[str]) -> list[str]:
        if argv[1:2] in (["-c"], ["-lc"]):
            refuse_bare_patch(argv[-1])
        return argv

    def title(self) -> str:
        match self.command:
            case [shell, "-c" | "-lc", script] if basename(shell) in ("bash", "sh"):
                line = script
            case argv:
                line = shlex.join(argv)
        at_root = (self.workdir or ".").rstrip("/") in (".", WORKSPACE)
        return line if at_root else f"cd {shlex.quote(self.workdir or '')} && {line}"

    def needs_trust(self) -> str:
        return "" if only_reads(self.command) else f"command: {self.title()}"

    def question(self, key: str, rules: Rules) -> Approval | None:
        asked = super().question(key, rules)
        if self.sandbox_permissions == "require_escalated" and rules.policy != "never":
            allowed = rules.rights.hosts
            hosts = [] if ANY_HOST in allowed else sorted(set(self.hosts or ()) - allowed)
            write = rules.mode == "read-only" and bool(self.write or not self.hosts)
            if hosts or write:
                asked = asked or Approval(key=key, title=self.title())
                asked.hosts, asked.write = hosts, write
        if asked:
            asked.reason = self.justification or ""
        return asked

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        timeout = min(self.timeout_ms or DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS) / 1000
        cwd = join(context.cwd, self.workdir or "")
        command = runnable(Command(self.command, timeout, cwd), context.rules)
        finished = context.sandbox.run(command, context.stop, LiveOutput(context.masker, show))
        result = Result(bounded(finished, context), seconds=finished.seconds)
        result.coloured = coloured(result.output, finished.head + finished.tail)
        if finished.ended == "stopped":
            result.outcome = "interrupted"
            status = STOPPED
        elif finished.ended == "timed_out":
            result.outcome, result.exit_code = "timed_out", 124
            status = (
                f"Exit code: 124\nKilled after {timeout:g} s. Raise timeout_ms if it needs more."
            )
        else:
            result.outcome = "failed" if finished.exit_code else "ok"
            result.exit_code = finished.exit_code
            status = f"Exit code: {finished.exit_code}"
        if self.sandbox_permissions == "require_escalated" and finished.exit_code:
            if context.rules.policy == "never":
                status += "\nIt ran with the usual rights: more cannot be asked for in this task."
            elif not self.hosts:
                status += "\nIt had no further network: to ask for that, name the hosts."
        result.preface = f"{status}\nWall time: {finished.seconds:.1f} seconds\nOutput:\n"
        return result
