"""Tasks and their attempts."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from agent_worker.events import Approval, Attachment, Seen
from agent_worker.review.report import ReviewReport
from agent_worker.rules import Effort, Mode, Policy
from webapp.api.schemas.base import Dollars, Named, Shape
from webapp.api.schemas.publishing import TaskChecks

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
