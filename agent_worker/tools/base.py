"""What a tool is, and how a call reaches one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from pydantic import BaseModel, ValidationError

from agent_worker.events import CallFinished, CallStarted, PlanStep
from agent_worker.items import Call, Json
from agent_worker.masking import Masker
from agent_worker.sandbox.protocol import Sandbox, SandboxLost
from agent_worker.stop import Stop

ShowOutput = Callable[[str], None]


@dataclass(frozen=True)
class Surroundings:
    sandbox: Sandbox
    masker: Masker
    stop: Stop


@dataclass
class Result:
    output: str
    outcome: Literal["ok", "failed", "timed_out", "interrupted"] = "ok"
    preface: str = ""
    """Lines for the model alone; people see the fields below in their place."""
    exit_code: int | None = None
    seconds: float = 0
    patch: str = ""
    plan: list[PlanStep] = field(default_factory=list)

    def for_model(self) -> str:
        return self.preface + self.output

    def event(self, started: CallStarted) -> CallFinished:
        shown = {name: value for name, value in vars(self).items() if name != "preface"}
        return CallFinished(key=started.key, tool=started.tool, title=started.title, **shown)


class Tool(BaseModel, ABC):
    """A tool's fields are its arguments, so an instance is one valid call."""

    name: ClassVar[str]
    description: ClassVar[str]
    parameters: ClassVar[Json]
    """Written out, because a generated schema could change with pydantic and break the cache."""

    @abstractmethod
    def title(self) -> str:
        """One line that tells people what this call does."""

    @abstractmethod
    def run(self, around: Surroundings, show: ShowOutput) -> Result: ...


class WrongCall(Exception):
    pass


class Toolbox:
    def __init__(self, tools: Sequence[type[Tool]], around: Surroundings) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._around = around

    def definitions(self) -> list[Json]:
        return [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "strict": False,
                "parameters": tool.parameters,
            }
            for tool in self._tools.values()
        ]

    def title(self, call: Call) -> str:
        try:
            return self._parse(call).title()
        except WrongCall:
            return f"{call.name} {call.arguments}"[:300]

    def run(self, call: Call, show: ShowOutput) -> Result:
        """Whatever the call's fault, the model gets a result that it can act on."""
        try:
            return self._parse(call).run(self._around, show)
        except WrongCall as error:
            return Result(str(error), "failed")
        except SandboxLost as error:
            text = f"{error} All its processes have ended. Files in the workspace are kept."
            return Result(text, "failed")

    def _parse(self, call: Call) -> Tool:
        if call.type != "function_call" or call.name not in self._tools:
            names = ", ".join(self._tools)
            raise WrongCall(f"There is no such tool as {call.name!r}. The functions are: {names}.")
        try:
            return self._tools[call.name].model_validate_json(call.arguments or "{}")
        except ValidationError as error:
            problems = "; ".join(
                f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}"
                for each in error.errors()[:5]
            )
            raise WrongCall(f"Invalid arguments for {call.name}. {problems}") from None
