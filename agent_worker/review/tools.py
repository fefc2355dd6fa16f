"""The tools that a reviewing model has besides the usual ones."""

from typing import Annotated, Protocol

from pydantic import BeforeValidator, Field, PrivateAttr, StringConstraints

from agent_worker.review.findings import SEVERITIES, Severity
from agent_worker.tools.base import Result, ShowOutput, Tool, ToolContext, ToolSpec

MAX_SCRATCH_FILES = 5


def _text(most: int) -> StringConstraints:
    return StringConstraints(strip_whitespace=True, min_length=1, max_length=most)


class Refused(Exception):
    """The call cannot be carried out. The message tells the model why."""


class RoundState(Protocol):
    """Carries the calls out. Each method returns what the model is told, or raises Refused."""

    def report(self, call: "ReportFinding", context: ToolContext) -> str: ...

    def resolve(self, number: int, why: str) -> str: ...

    def read_page(self, number: int) -> str: ...


class _ReviewTool(Tool):
    _state: RoundState = PrivateAttr()

    @classmethod
    def spec_for(cls, state: RoundState) -> ToolSpec:
        def parse(arguments: str) -> Tool:
            tool = cls.model_validate_json(arguments)
            tool._state = state
            return tool

        return ToolSpec(cls.spec().definition, parse)

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        try:
            return Result(context.masker.mask(self._carry_out(context)))
        except Refused as refusal:
            return Result(context.masker.mask(str(refusal)), "failed")

    def _carry_out(self, context: ToolContext) -> str:
        raise NotImplementedError


class ReportFinding(_ReviewTool):
    name = "report_finding"
    description = (
        "Reports one problem that the change introduces. Only what is reported here reaches the "
        "author. To correct a finding, report it again with the same title and lines."
    )
    properties = {
        "path": {"type": "string", "description": "The file, from the repository's root."},
        "start_line": {"type": "integer", "description": "Its line in the changed file, from 1."},
        "end_line": {"type": "integer", "description": "The last line, if there are several."},
        "severity": {
            "type": "string",
            "enum": list(SEVERITIES),
            "description": "blocking means that it must not be merged like this.",
        },
        "title": {"type": "string", "description": "The problem in one short line."},
        "why": {"type": "string", "description": "What goes wrong, and for which input."},
        "suggestion": {
            "type": "string",
            "description": "Code to replace exactly those lines, indented, with no fence.",
        },
        "command": {
            "type": "string",
            "description": "A bash command, run at the repository's root, that fails because of "
            "this problem and passes without the change. Treadle runs it on both.",
        },
        "files": {
            "type": "array",
            "items": {"type": "string"},
            "description": "The paths of new scratch files that you wrote for the command.",
        },
        "separate": {
            "type": "boolean",
            "description": "True if it differs from a finding with the same lines or title.",
        },
    }

    path: Annotated[str, _text(1000)]
    start_line: int
    end_line: int | None = None
    severity: Annotated[Severity, BeforeValidator(lambda v: str(v).lower().replace(" ", "_"))]
    title_: Annotated[str, _text(200)] = Field(alias="title")
    why: Annotated[str, _text(4000)]
    suggestion: str | None = Field(None, max_length=8000)
    command: str | None = Field(None, max_length=4000)
    files: list[str] | None = Field(None, max_length=MAX_SCRATCH_FILES)
    separate: bool | None = None

    def title(self) -> str:
        # All that search should find, and that a person who approves the command must see.
        lines = [f"{self.path}:{self.start_line}: {self.title_}", self.why, self.command]
        return "\n".join(filter(None, lines))

    def needs_trust(self) -> str:
        return self.name if self.command else ""

    def _carry_out(self, context: ToolContext) -> str:
        return self._state.report(self, context)


class ResolveFinding(_ReviewTool):
    name = "resolve_finding"
    description = (
        "Closes a finding: an earlier one that the new commits have fixed, or one of this round "
        "that turned out to be wrong."
    )
    properties = {
        "number": {"type": "integer"},
        "why": {"type": "string", "description": "One sentence."},
    }

    number: int
    why: Annotated[str, _text(1000)]

    def title(self) -> str:
        return f"finding {self.number}: {self.why}"

    def _carry_out(self, context: ToolContext) -> str:
        return self._state.resolve(self.number, self.why)


class ReadDiff(_ReviewTool):
    name = "read_diff"
    description = "Returns one page of the diff that is under review."
    properties = {"page": {"type": "integer", "description": "From 1."}}

    page: int

    def title(self) -> str:
        return f"page {self.page} of the diff"

    def _carry_out(self, context: ToolContext) -> str:
        return self._state.read_page(self.page)


def review_tools(state: RoundState) -> list[ToolSpec]:
    return [tool.spec_for(state) for tool in (ReportFinding, ResolveFinding, ReadDiff)]
