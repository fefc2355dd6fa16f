"""The tool by which the model hands in a script. Only a run from a clean start decides."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import Field, PrivateAttr

from agent_worker.environment.definition import Definition, Service
from agent_worker.environment.repair.audit import audit_sandbox, audit_script
from agent_worker.lib.stop import Reason, Stop, Stopped
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.tools.base import Result, ShowOutput, Tool, ToolContext, ToolSpec

MAX_TRIES = 4
MAX_SCRIPT_CHARACTERS = 20_000


class Trial(NamedTuple):
    works: bool
    """The checks start, whether or not their tests pass."""
    log: str


Audit = Callable[[Sandbox], str]
Prove = Callable[[Definition, Audit], Trial]


class Tries:
    """Proves the model's scripts, and requests `stop` once one works or none is left."""

    def __init__(self, failed: Definition, prove: Prove, stop: Stop) -> None:
        self.failed = failed
        self.count = 0
        self.all_failed = False
        self.working: Definition | None = None
        self._prove = prove
        self._stop = stop

    def spec(self) -> ToolSpec:
        def parse(arguments: str) -> Tool:
            call = TrySetup.model_validate_json(arguments)
            call._tries = self
            return call

        return ToolSpec(TrySetup.spec().definition, parse)

    def run(self, script: str, services: list[Service]) -> Trial:
        original, known = self.failed.setup_script, {each.name for each in self.failed.services}
        if objection := audit_script(script, original):
            return Trial(False, objection)
        added = [each for each in services if each.name not in known]
        change = {"setup_script": script, "services": [*self.failed.services, *added]}
        candidate = self.failed.model_copy(update=change)
        self.count += 1
        trial = self._prove(
            candidate, lambda sandbox: audit_sandbox(sandbox, candidate, original, self._stop)
        )
        if trial.works:
            self.working = candidate
        self.all_failed = not trial.works and self.count >= MAX_TRIES
        if trial.works or self.all_failed:
            self._stop.request(Reason.CANCELLED)
        return trial


class TrySetup(Tool):
    name = "try_setup"
    description = "Runs a setup script on a clean checkout, and says whether the checks then start."
    properties = {
        "script": {"type": "string", "description": "The whole Bash script."},
        "services": {
            "type": "array",
            "items": {"type": "string", "enum": ["postgresql", "mysql", "redis"]},
            "description": "Further servers that the checks need on localhost.",
        },
    }

    script: str = Field(max_length=MAX_SCRIPT_CHARACTERS, pattern=r"^[^\x00]*$")
    services: list[Literal["postgresql", "mysql", "redis"]] | None = None
    _tries: Tries = PrivateAttr()

    def title(self) -> str:
        return self.script + (f"\n# With {', '.join(self.services)}" if self.services else "")

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        services = [Service(name=name) for name in dict.fromkeys(self.services or ())]
        try:
            trial = self._tries.run(self.script, services)
        except Stopped:
            return Result("Stopped before it finished.", "interrupted")
        if trial.works:
            return Result("The checks start.")
        preface = f"It does not work. Tries left: {MAX_TRIES - self._tries.count}.\n"
        return Result(end_of(trial.log, context), "failed", preface)


def end_of(log: str, context: ToolContext) -> str:
    """Returns as much of a log's end as one output may take."""
    return context.masker.mask(log).encode()[-context.output_bytes :].decode(errors="ignore")
