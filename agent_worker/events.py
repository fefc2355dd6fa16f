"""What people follow: events, which are numbered and kept, and live text, which is neither."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter


class UserMessage(BaseModel):
    type: Literal["user_message"] = "user_message"
    text: str
    author: str
    images: list[str] = []
    """Names of the thread's stored files."""


class AgentMessage(BaseModel):
    type: Literal["agent_message"] = "agent_message"
    text: str
    unfinished: bool = False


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


class WebSearch(BaseModel):
    type: Literal["web_search"] = "web_search"
    query: str


class HostSeen(BaseModel):
    type: Literal["host_seen"] = "host_seen"
    host: str
    allowed: bool
    reason: str = ""
    """Why allowing it for the thread would not help."""


Decision = Literal["once", "thread", "denied", "withdrawn"]


class Approval(BaseModel):
    """A question to people. Once decided, it comes again and takes the first one's place."""

    type: Literal["approval"] = "approval"
    key: str
    title: str
    reason: str = ""
    patch: str = ""
    write: bool = False
    hosts: list[str] = []
    trust: str = ""
    """What the policy does not trust yet, and "allow for this thread" would."""
    decision: Decision | None = None
    message: str = ""
    decided_by: str = ""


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


class TurnEnded(BaseModel):
    type: Literal["turn_ended"] = "turn_ended"
    status: str
    error: str = ""
    seconds: float = 0


Event = (
    UserMessage
    | AgentMessage
    | Thought
    | CallStarted
    | CallFinished
    | WebSearch
    | HostSeen
    | Approval
    | Compacted
    | Notice
    | TurnEnded
)

_Tagged = Annotated[Event, Field(discriminator="type")]
_events: TypeAdapter[Event] = TypeAdapter(_Tagged)
load = _events.validate_json

LiveKind = Literal["agent_message", "thought", "output", "waiting"]


class Live(NamedTuple):
    """All the text so far of something unfinished, so that missing an update leaves no gap."""

    kind: LiveKind
    text: str
