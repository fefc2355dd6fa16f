"""What users see of a turn: events, which are numbered and stored, and live text."""

import json
from collections import Counter
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter

EDITING_TOOLS = ("apply_patch", "write_file", "edit_file")
"""The tools whose calls show as a patch."""
SCRIPTS = ("script", "check", "reproduction")
"""The tools under which Treadle shows what it runs itself."""


class UserMessage(BaseModel):
    type: Literal["user_message"] = "user_message"
    text: str
    author: str
    images: list[str] = []
    """Names of the thread's stored files."""


class Attachment(BaseModel):
    """A picture or file from the sandbox, as it was when the agent's message pointed to it."""

    target: str
    """Its address in the message's Markdown."""
    name: str
    caption: str = ""
    id: str = ""
    """Empty if it could not be attached, and `problem` then says why."""
    size: int = 0
    is_image: bool = False
    problem: str = ""


class AgentMessage(BaseModel):
    type: Literal["agent_message"] = "agent_message"
    text: str
    unfinished: bool = False
    attachments: list[Attachment] = []


class Thought(BaseModel):
    type: Literal["thought"] = "thought"
    text: str


class CallStarted(BaseModel):
    type: Literal["call_started"] = "call_started"
    key: str
    tool: str
    title: str


class PlanStep(BaseModel):
    step: str
    status: Literal["pending", "in_progress", "completed"]


class CallFinished(BaseModel):
    """Takes the place of the CallStarted with the same key."""

    type: Literal["call_finished"] = "call_finished"
    key: str
    tool: str
    title: str
    outcome: Literal["ok", "failed", "timed_out", "interrupted"]
    output: str
    coloured: str = ""
    """The output with the colour codes that it had, if it had any."""
    exit_code: int | None = None
    seconds: float = 0
    patch: str = ""
    image: str = ""
    plan: list[PlanStep] = []


class TerminalCommand(BaseModel):
    """A command that a person ran in the terminal. It replaces an earlier one with its key."""

    type: Literal["terminal_command"] = "terminal_command"
    key: str
    author: str
    title: str
    outcome: Literal["ok", "failed", "interrupted"] | None = None
    """None until it has ended."""
    output: str = ""
    entered: list[str] = []
    """The lines on which the person pressed Enter while it ran, as the terminal showed them."""
    exit_code: int | None = None
    seconds: float = 0

    @property
    def is_start(self) -> bool:
        return not (self.outcome or self.entered)


class WebSearch(BaseModel):
    type: Literal["web_search"] = "web_search"
    query: str


class HostSeen(BaseModel):
    type: Literal["host_seen"] = "host_seen"
    host: str
    allowed: bool
    reason: str = ""
    """Why allowing it for the thread would not help."""


Decision = Literal["once", "thread", "repository", "denied", "withdrawn"]


class Approval(BaseModel):
    """Asks users to allow a call. Once decided, it is sent again and replaces the first."""

    type: Literal["approval"] = "approval"
    key: str
    title: str
    reason: str = ""
    patch: str = ""
    write: bool = False
    hosts: list[str] = []
    trust: str = ""
    """What the policy does not trust yet, and "allow for this thread" would."""
    pause: bool = False
    """It is about no call. The turn has paused for its spending, which `title` describes."""
    decision: Decision | None = None
    message: str = ""
    decided_by: str = ""

    @property
    def opens_terminal(self) -> bool:
        return self.trust.startswith("terminal:")


class Compacted(BaseModel):
    type: Literal["compacted"] = "compacted"
    method: Literal["remote", "local", "streamed"]
    tokens_before: int
    tokens_after: int
    kept: list[str]
    summary: str = ""


class Notice(BaseModel):
    type: Literal["notice"] = "notice"
    text: str


class Edited(BaseModel):
    """Names files that changed in the sandbox other than by the agent's calls."""

    type: Literal["edited"] = "edited"
    author: str
    """Empty if a process that was left running changed them."""
    files: list[str]
    more: int = 0
    """How many further files changed."""
    with_agent: bool = False
    """The agent worked while the person's command ran, so either may have changed them."""

    @property
    def lead(self) -> str:
        if self.with_agent:
            return f"{self.author} or the agent changed"
        return f"{self.author} edited" if self.author else "A process in the sandbox changed"

    @property
    def shown(self) -> list[str]:
        return self.files[:20]

    @property
    def unshown(self) -> int:
        return self.more + len(self.files) - len(self.shown)

    @property
    def summary(self) -> str:
        more = f" and {self.unshown} more" if self.unshown else ""
        return f"{self.lead} {', '.join(self.shown)}{more}."

    @property
    def for_model(self) -> str:
        # As JSON, since a file's name must not read as our own words.
        names = json.dumps(self.shown, ensure_ascii=False).replace("<", "\\u003c")
        names += f" and {self.unshown} more" if self.unshown else ""
        if not self.author:
            return f"A process that was left running has changed these files: {names}."
        if self.with_agent:
            lead = "A person ran a command while you worked, and may have changed these files"
        else:
            lead = "A person has edited these files by hand"
        return f"{lead}: {names}. Read them again before you change them, and keep those edits."


_REMARKS = {
    "read": "read",
    "cut": "cut short by the size limit",
    "listed": "listed, to be read when it applies",
    "skill": "listed as a skill",
    "outside": "not read, since it is outside the repository",
}


class InstructionFile(BaseModel):
    path: str
    state: Literal["read", "cut", "listed", "skill", "outside"]

    @property
    def was_given(self) -> bool:
        return self.state in ("read", "cut")

    @property
    def remark(self) -> str:
        return _REMARKS[self.state]


class InstructionsRead(BaseModel):
    """Names the repository's files that the model was given. It comes again when they change."""

    type: Literal["instructions_read"] = "instructions_read"
    files: list[InstructionFile]

    @property
    def summary(self) -> str:
        states = Counter(file.state for file in self.files)
        read = [file.path for file in self.files if file.was_given]
        names = ", ".join(read[:3]) + (f" and {len(read) - 3} more" if read[3:] else "")
        counts = {
            "cut": f"{states['cut']} cut short",
            "listed": f"{_count(states['listed'], 'file')} listed",
            "skill": _count(states["skill"], "skill"),
            "outside": f"{states['outside']} not read",
        }
        parts = [names, *(text for state, text in counts.items() if state in states)]
        return "; ".join(filter(None, parts)) or "none"


class Repair(BaseModel):
    """Says that the model repairs the repository's setup. It is sent again when that ends."""

    type: Literal["repair"] = "repair"
    key: str
    state: Literal["running", "repaired", "failed", "interrupted"]
    reason: str = ""
    """Why it failed."""
    refused: list[str] = []
    """The hosts that it was not allowed to reach."""

    @property
    def summary(self) -> str:
        blocked = f" Blocked: {', '.join(self.refused)}." if self.refused else ""
        sentences = {
            "running": "The checks cannot start, so the model is repairing the setup.",
            "repaired": "The model repaired the setup, and the checks now start.",
            "failed": f"The setup could not be repaired. {self.reason}",
            "interrupted": "The repair of the setup was interrupted.",
        }
        return sentences[self.state] + blocked


InRepair = AgentMessage | Thought | CallStarted | CallFinished | HostSeen | Notice


class RepairStep(BaseModel):
    """Holds something that happened in a repair, and so is not the task's own work."""

    type: Literal["repair_step"] = "repair_step"
    repair: str
    """The key of its `Repair`."""
    event: Annotated[InRepair, Field(discriminator="type")]


class Seen(BaseModel):
    """Sums up what Treadle saw of the work behind an answer."""

    commands: int
    changed: bool
    """The files differ from those before this work."""
    files: int
    """How many files the task's whole diff has."""
    checks: Literal["passed", "failed", "base_red", "none"]
    proof: str = ""
    """The proof's leading line, if the checks gave results test by test."""

    def __str__(self) -> str:
        commands = f"{_count(self.commands, 'command')} run"
        files = f"{_count(self.files, 'file')} changed in all"
        if not self.changed:
            files = "no further change" if self.files else "no files changed"
        elif not self.files:
            files = "all changes undone"
        wordings = {"none": "no checks run", "base_red": "checks fail as on the base"}
        checks = wordings.get(self.checks, f"checks {self.checks}")
        proof = f" Tests: {self.proof}." if self.proof else ""
        return f"Treadle saw: {commands}, {files}, {checks}.{proof}"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number or 'no'} {noun}s"


class TurnEnded(BaseModel):
    type: Literal["turn_ended"] = "turn_ended"
    status: str
    error: str = ""
    seconds: float = 0
    seen: Seen | None = None
    """Set if the turn gave an answer."""


Event = (
    UserMessage
    | AgentMessage
    | Thought
    | CallStarted
    | CallFinished
    | TerminalCommand
    | WebSearch
    | HostSeen
    | Approval
    | Compacted
    | Notice
    | Edited
    | InstructionsRead
    | Repair
    | RepairStep
    | TurnEnded
)

_Tagged = Annotated[Event, Field(discriminator="type")]
_events: TypeAdapter[Event] = TypeAdapter(_Tagged)
load = _events.validate_json

LiveKind = Literal["agent_message", "thought", "output", "waiting"]


class Live(NamedTuple):
    """Holds all the text so far of something unfinished."""

    kind: LiveKind
    text: str
