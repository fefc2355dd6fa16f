"""The API's responses. The command line reads them too, so this imports no Django."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Generic, Literal, TypeVar
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from agent_worker.events import Approval, Attachment, Event, Seen
from agent_worker.proof.model import Proof
from agent_worker.proof.screenshots import Screenshots
from agent_worker.review.findings import Severity
from agent_worker.review.report import ReviewReport
from agent_worker.rules import Effort, Mode, Policy

T = TypeVar("T")
Status = Literal["queued", "preparing", "running", "waiting", "completed", "failed", "cancelled"]
Outcome = Literal[
    Status,
    "paused",
    "held",
    "unpicked",
    "planned",
    "checks_failed",
    "ci_failed",
    "findings",
    "unreviewed",
    "unpublished",
    "left_out",
    "untested",
    "base_red",
    "unchanged",
]
Dollars = Annotated[
    Decimal,
    PlainSerializer(lambda cost: f"{cost:f}", return_type=str),
    Field(description="In dollars."),
]


class Shape(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, from_attributes=True)


class Fault(Shape):
    field: str
    message: str


class Problem(Shape):
    code: str
    """A stable code, for programs."""
    message: str
    """An explanation, for people."""
    fields: list[Fault]
    """Empty unless the code is `invalid`."""


class Error(Shape):
    error: Problem


# Not a Shape: to find each Page[...]'s docstrings, pydantic would search every loaded module.
class Page(BaseModel, Generic[T]):
    model_config = ConfigDict(from_attributes=True)

    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page. Null on the last.")


class Named(Shape):
    id: int
    name: str


class Me(Shape):
    name: str
    email: str
    team: Named
    role: Literal["viewer", "member", "admin"]
    scope: Literal["read", "write"]
    expires_at: datetime | None


class Model(Named):
    provider: str
    context_window: int
    zdr_approved: bool


class Finding(Shape):
    subject: str
    text: str


class Repository(Named):
    url: str
    ready: bool
    """False until its deploy key has been added."""
    deploy_key: str | None
    """The public key to add to the remote. Only admins see it."""
    on_forge: bool
    """It is attached through a forge's connection, so it has issues and pull requests."""
    default_branch: str
    branches: list[str]
    zdr: bool
    """Zero data retention is on, here or in another entry for the same repository."""
    limited: bool
    members: list[str] | None
    """For admins: the email addresses of those who may use it while it is limited."""
    instructions: str | None
    """The repository's instructions for the agent. Only admins see them."""
    findings: list[Finding] | None
    """For admins: what Treadle found when it last checked its access."""


class TaskRepository(Named):
    url: str


class Rules(Shape):
    mode: Mode
    policy: Policy
    folder: str
    web_search: bool
    auto_compact: bool
    effort: Effort = "default"
    hosts: list[str]
    """The hosts that are allowed for this task alone."""
    trusted: list[str]
    """Commands that need no more approval."""


class Usage(Shape):
    input_tokens: int
    """Includes the tokens that were read from the prompt cache, and those written to it."""
    cached_tokens: int
    cache_write_tokens: int = 0
    output_tokens: int


class Changes(Shape):
    files: int = 0
    added: int = 0
    removed: int = 0


class LeftOut(Shape):
    kind: Literal["size", "dependencies", "unreadable", "branch", "tag", "stash", "worktree"]
    name: str
    saved: bool
    """Whether it outlasts the workspace, so that a follow-up can bring it into the diff."""
    message: str


class Receipt(Shape):
    erased_at: datetime
    erased_by: str | None
    """Null if the team's policy did it."""
    cause: str
    flags: list[str]
    pushed: list[str]
    """The commits that may have reached the remote."""
    forks: list[UUID] = []
    """The tasks that were forked from it and are not erased. Each holds a copy of part of it."""
    models: list[Named] = []
    """The task's model, and every other that it sent a request to."""


class Check(Shape):
    command: str
    outcome: Literal["ok", "failed", "timed_out", "interrupted", "skipped", "not_started"]
    """`not_started` if no test passed and none newly fails, or an automatic check cannot start."""
    exit_code: int | None
    tail: str
    base_fails: bool
    """The command fails on the base commit as well, though perhaps for another reason."""
    base_tail: str
    """Its output on the base commit, if it fails there."""
    already_failing: bool = False
    """It fails only for tests that fail on the base commit too."""
    detail: str = ""
    """Why it counts as failed, where the exit code and the tests do not show that."""


class TaskChecks(Shape):
    outcome: Literal["passed", "failed", "base_red", "none"]
    """`base_red` if only tests that fail on the base commit too fail.

    `none` if no check has run on the task's files as they now are.
    """
    results: list[Check] = []
    proof: Proof | None = None
    screenshots: Screenshots | None = Field(None, exclude_if=lambda value: value is None)
    """Absent unless the environment names a dev server, and these files have been pictured."""


class Attempt(Shape):
    """One of a task's attempts. Every route that takes a task's id also takes an attempt's."""

    id: UUID
    number: int
    picked: bool
    url: str
    model: Named
    status: Status
    outcome: Outcome
    outcome_label: str
    changes: Changes
    cost: Dollars
    answer: str | None
    error: str | None
    question: Approval | None

    @property
    def short_id(self) -> str:
        return str(self.id)[:8]


class AttemptEstimate(Shape):
    model: Named
    typical: Dollars | None
    """The median of similar earlier tasks, at today's prices. Null if it is not known."""
    low: Dollars | None
    high: Dollars | None
    """Eight of ten of those tasks lie between `low` and `high`."""
    basis: str
    """What it is worked out from, or why it is not known."""


class Estimate(Shape):
    attempts: list[AttemptEstimate]
    typical: Dollars | None
    """For all the attempts together. Null if that of any one is not known."""
    summary: str
    """All of this in words."""


class ReviewSettings(Shape):
    model: Named | None
    least_severity: Severity
    """Findings below it are not posted on a pull request."""
    reviews_own_changes: bool
    fix_rounds: int
    """How often in a turn blocking findings on Treadle's own change go back to the agent."""


class Reference(Shape):
    repository: TaskRepository
    commit: str
    """Empty until a worker has fetched it."""


class Task(Shape):
    id: UUID
    url: str
    """The address of the task's page."""
    title: str
    forked_from: UUID | None = None
    """The task that it is a fork of."""
    attempts: list[Attempt] = []
    """Empty unless the task has several. The task then shows the work of the picked one, and none
    before the pick. Its `cost` and `usage` are those of all together."""
    attempt_of: UUID | None = None
    """Set if this is a single attempt, asked for by its own id: the id of its task."""
    status: Status
    """How its latest turn went."""
    outcome: Outcome
    """The same as `status`, except for a `paused` task, or a `completed` one that is not done."""
    outcome_label: str
    """The outcome as the pages word it."""
    checks: TaskChecks
    is_review: bool = False
    review: ReviewReport | None = None
    """A review's findings. For any other task, a second model's review of its current changes."""
    answer: str | None = None
    """The answer to the latest request. Compacting, checking and publishing do not clear it."""
    attachments: list[Attachment] = []
    """The pictures and files that the answer hands over."""
    seen: Seen | None = None
    """What Treadle saw of the work behind that answer."""
    error: str | None = None
    question: Approval | None = None
    """What it needs approval for while it is `waiting`: a call, or to go on after a pause."""
    delay: str | None
    """Why it stays `queued`, if the team's cap is the cause."""
    provider_busy_until: datetime | None
    repository: TaskRepository
    references: list[Reference] = []
    """The other repositories that its agent may read."""
    branch: str
    base_commit: str | None
    model: Named
    rules: Rules
    changes: Changes
    unrecorded_work: bool
    """The latest work is in neither `changes` nor the diff, as when it holds a secret."""
    left_out: list[LeftOut] = []
    """Work that is not in the diff, such as a stash or a file that is too large."""
    pull_state: str | None
    """`open`, `merged` or `closed`, if it has a pull request."""
    usage: Usage
    cost: Dollars
    context_tokens: int
    """How much the model was last given to read."""
    last_event: int
    created_by: str
    created_at: datetime
    active_at: datetime
    archived: bool
    zdr: bool
    erased_on_close: bool
    idle_days: int | None
    """After how many idle days it is erased. Null is never."""
    receipt: Receipt | None
    """Set once it is erased."""

    @property
    def short_id(self) -> str:
        return str(self.id)[:8]

    @property
    def awaits_pick(self) -> bool:
        """Says whether this is a whole task with several attempts, of which none is picked."""
        is_picked = any(each.picked for each in self.attempts)
        return bool(self.attempts) and not (self.attempt_of or is_picked)

    @property
    def active(self) -> bool:
        return self.status in ("queued", "preparing", "running")

    @property
    def under_way(self) -> bool:
        return self.active or self.status == "waiting"


class NumberedEvent(Shape):
    number: int
    event: Event = Field(discriminator="type")


class Events(Shape):
    items: list[NumberedEvent]
    after: int
    """Pass this as `after` to go on."""
    more: bool


class Checks(Shape):
    commit: str
    current: bool
    """The commit has the task's latest changes."""
    passed: bool
    results: list[Check]
    proof: Proof | None = None
    screenshots: Screenshots | None = None


class Job(Shape):
    name: str
    state: Literal["pending", "passed", "failed"]
    url: str


class PullRequest(Shape):
    number: int
    url: str
    state: str
    draft: bool
    ci: list[Job]


class Publication(Shape):
    branch: str
    base_branch: str
    head: str | None
    """Null until the branch exists on the remote."""
    up_to_date: bool
    """The branch has all the task's changes."""
    problem: str | None
    """Why the latest changes are not published."""
    held: str | None
    """A hash of the changes to protected paths. Pass it as `approve` to publish them."""
    pull_request: PullRequest | None
    checks: Checks | None
