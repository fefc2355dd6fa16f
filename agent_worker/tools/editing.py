"""What all the tools that edit files have in common."""

from abc import abstractmethod

from agent_worker.events import Approval
from agent_worker.rules import Rules
from agent_worker.sandbox.protocol import GUEST_BIN, Command
from agent_worker.tools.base import MAX_OUTPUT_BYTES, Result, Tool, ToolContext
from agent_worker.tools.output import bounded


class Edit(Tool):
    """The base class of tools that edit files. Users approve and review an edit as a patch."""

    @abstractmethod
    def as_patch(self) -> str:
        """Returns the change in the format of apply_patch."""

    def needs_trust(self) -> str:
        return "all patches"

    def question(self, key: str, rules: Rules) -> Approval | None:
        asked = super().question(key, rules)
        if rules.mode == "read-only" and rules.policy != "never":
            asked = asked or Approval(key=key, title=self.title())
            asked.write = True
        if asked:
            asked.patch = self.as_patch()
        return asked

    def run_in_guest(self, context: ToolContext, program: str, stdin: str) -> Result:
        # The stop signal is not passed on: an edit is quick, and must not be left half applied.
        command = Command([f"{GUEST_BIN}/{program}"], 60, context.cwd, stdin.encode(), system=True)
        finished = context.sandbox.run(command)
        return Result(
            bounded(finished, context),
            "ok" if finished.ok else "failed",
            seconds=finished.seconds,
            patch=self.as_patch()[:MAX_OUTPUT_BYTES],
        )
