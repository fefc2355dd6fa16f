"""The base class of tools, the context that they run in, and their results."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from agent_worker.events import Approval, CallFinished, CallStarted, PlanStep
from agent_worker.history.items import Json
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Stop
from agent_worker.rules import Rules
from agent_worker.sandbox.protocol import WORKSPACE, Process, Sandbox

MAX_OUTPUT_BYTES = 40_000  # About 10,000 tokens.
NEW_SANDBOX = "The sandbox was restarted: earlier processes have ended and /tmp is empty."

ShowOutput = Callable[[str], None]


@dataclass
class Session:
    process: Process
    is_trusted: bool = False
    """It was let through by the `untrusted` policy, which then also allows typing into it."""
    held_back: str = ""
    """The end of its output, where that could be the start of a secret."""


@dataclass
class ToolContext:
    sandbox: Sandbox
    masker: Masker
    stop: Stop
    output_bytes: int = MAX_OUTPUT_BYTES
    rules: Rules = field(default_factory=Rules)
    cwd: str = WORKSPACE
    sessions: dict[int, Session] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    """What the model is to be told at its next step."""
    instructions_touched: bool = False
    """A call may have changed an instruction file or a skill."""
    instruction_names: frozenset[str] = frozenset()
    """The words by which a call's title shows that."""

    def follow(self, rules: Rules) -> None:
        if rules != self.rules:
            self.rules = rules
            if self.sandbox.set_rights(rules.rights):
                self.notices.append(NEW_SANDBOX)


@dataclass
class Result:
    output: str
    outcome: Literal["ok", "failed", "timed_out", "interrupted"] = "ok"
    preface: str = ""
    """Lines that only the model sees. Users see the fields below instead."""
    coloured: str = ""
    exit_code: int | None = None
    seconds: float = 0
    patch: str = ""
    plan: list[PlanStep] = field(default_factory=list)
    images: list[bytes] = field(default_factory=list)

    def for_model(self) -> str:
        return self.preface + self.output

    def event(self, started: CallStarted) -> CallFinished:
        shown = {k: v for k, v in vars(self).items() if k not in ("preface", "images")}
        return CallFinished(key=started.key, tool=started.tool, title=started.title, **shown)


class ToolSpec(NamedTuple):
    """A tool's definition for the model, and the parser of its calls' JSON arguments."""

    definition: Json
    parse: Callable[[str], "Tool"]


def function(name: str, description: str, parameters: Json) -> Json:
    return {
        "type": "function",
        "name": name,
        "description": description,
        "strict": False,
        "parameters": parameters,
    }


class Tool(BaseModel, ABC):
    """The base class of tools.

    A tool's fields are its arguments, so an instance is a valid call.
    """

    # An argument that was dropped would make the call do something other than what was asked.
    model_config = ConfigDict(extra="forbid")

    name: ClassVar[str]
    description: ClassVar[str]
    properties: ClassVar[Json]
    """The arguments' schema. A generated one could change with pydantic and break the cache."""
    parallel: ClassVar[bool] = False
    """Whether it may run in parallel with the calls next to it in a reply."""

    @classmethod
    def spec(cls) -> ToolSpec:
        fields = cls.model_fields.items()
        required = [field.alias or name for name, field in fields if field.is_required()]
        schema = {"type": "object", "properties": cls.properties, "required": required}
        definition = function(cls.name, cls.description, schema | {"additionalProperties": False})
        return ToolSpec(definition, cls.model_validate_json)

    @abstractmethod
    def title(self) -> str:
        """Returns one line that tells users what this call does."""

    @abstractmethod
    def run(self, context: ToolContext, show: ShowOutput) -> Result: ...

    def needs_trust(self) -> str:
        """Returns the name under which "allow for this thread" remembers this call.

        It is empty if the call changes nothing.
        """
        return ""

    def question(self, key: str, rules: Rules) -> Approval | None:
        """Returns the approval that this call needs before it runs, if any."""
        trust = self.needs_trust() if rules.policy == "untrusted" else ""
        if not trust or trust in rules.trusted:
            return None
        return Approval(key=key, title=self.title(), trust=trust)
