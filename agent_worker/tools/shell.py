import json
import shlex
from contextlib import suppress
from posixpath import basename, join

from pydantic import Field, field_validator

from agent_worker.sandbox.protocol import WORKSPACE, Command
from agent_worker.tools.base import Result, ShowOutput, Surroundings, Tool
from agent_worker.tools.output import LiveOutput, bounded

DEFAULT_TIMEOUT_MS = 120_000
MAX_TIMEOUT_MS = 3_600_000


class Shell(Tool):
    name = "shell"
    description = (
        "Runs a command in the sandbox and returns its exit code and its output, with stdout and "
        'stderr together. For shell syntax, use ["bash", "-c", "SCRIPT"].'
    )
    parameters = {
        "type": "object",
        "properties": {
            "command": {
                "type": "array",
                "items": {"type": "string"},
                "description": "The program and its arguments.",
            },
            "workdir": {
                "type": "string",
                "description": f"The folder to run in. Default: {WORKSPACE}.",
            },
            "timeout_ms": {
                "type": "number",
                "description": f"Default: {DEFAULT_TIMEOUT_MS}. At most {MAX_TIMEOUT_MS}.",
            },
        },
        "required": ["command"],
        "additionalProperties": False,
    }

    command: list[str] = Field(min_length=1)
    workdir: str | None = None
    timeout_ms: float | None = Field(None, ge=0)

    @field_validator("command", mode="before")
    @classmethod
    def _as_argv(cls, command: object) -> object:
        """Models also send a script, a script alone in an array, or an array inside a string."""
        if isinstance(command, str) and command.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):
                command = json.loads(command)
        if isinstance(command, list) and len(command) == 1:
            command = command[0]
        if not isinstance(command, str):
            return command
        if command.lstrip().startswith("*** Begin Patch"):
            raise ValueError("this is a patch; send it to the apply_patch tool")
        return ["bash", "-c", command] if command.strip() else []

    def title(self) -> str:
        match self.command:
            case [shell, "-c" | "-lc", script] if basename(shell) in ("bash", "sh"):
                line = script
            case argv:
                line = shlex.join(argv)
        at_root = (self.workdir or ".").rstrip("/") in (".", WORKSPACE)
        return line if at_root else f"cd {shlex.quote(self.workdir or '')} && {line}"

    def run(self, around: Surroundings, show: ShowOutput) -> Result:
        timeout = min(self.timeout_ms or DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS) / 1000
        command = Command(self.command, cwd=join(WORKSPACE, self.workdir or ""), timeout=timeout)
        finished = around.sandbox.run(command, around.stop, LiveOutput(around.masker, show))
        result = Result(bounded(finished, around.masker), seconds=finished.seconds)
        if finished.ended == "stopped":
            result.outcome = "interrupted"
            status = "Stopped before it finished. It may have taken effect in part."
        elif finished.ended == "timed_out":
            result.outcome, result.exit_code = "timed_out", 124
            status = (
                f"Exit code: 124\nKilled after {timeout:g} s. Raise timeout_ms if it needs more."
            )
        else:
            result.outcome = "failed" if finished.exit_code else "ok"
            result.exit_code = finished.exit_code
            status = f"Exit code: {finished.exit_code}"
        result.preface = f"{status}\nWall time: {finished.seconds:.1f} seconds\nOutput:\n"
        return result
