"""The tables of threads. Every `sealed_` column and stored file is under the thread's key."""

from webapp.threads.models.checkpoints import Checkpoint, Manifest
from webapp.threads.models.choices import (
    ACTIVE,
    CLAIMED,
    OF_EVALS,
    WITHOUT_AGENT,
    Cause,
    Job,
    Outcome,
    Status,
    ThreadKind,
    Verdict,
)
from webapp.threads.models.history import Item, Window
from webapp.threads.models.queries import (
    SHOWN_WITH_THREAD,
    find_thread,
    names_all_attempts,
    of_repositories,
    require_thread,
    unfit_for_backup,
    visible_threads,
    with_outcome,
    with_task_outcome,
)
from webapp.threads.models.race import MAX_ATTEMPTS, NeedsPick, Race
from webapp.threads.models.reference import Reference
from webapp.threads.models.sandboxes import KeptSandbox, ModelNotice
from webapp.threads.models.thread import CLOSED, ENDED_PULLS, Erased, Thread
from webapp.threads.models.turns import PAUSE_KEY, REPAIR, Event, InboxMessage, Question, Step, Turn

__all__ = [
    "ACTIVE",
    "CLAIMED",
    "CLOSED",
    "ENDED_PULLS",
    "MAX_ATTEMPTS",
    "OF_EVALS",
    "PAUSE_KEY",
    "REPAIR",
    "SHOWN_WITH_THREAD",
    "WITHOUT_AGENT",
    "Cause",
    "Checkpoint",
    "Erased",
    "Event",
    "InboxMessage",
    "Item",
    "Job",
    "KeptSandbox",
    "Manifest",
    "ModelNotice",
    "NeedsPick",
    "Outcome",
    "Question",
    "Race",
    "Reference",
    "Status",
    "Step",
    "Thread",
    "ThreadKind",
    "Turn",
    "Verdict",
    "Window",
    "find_thread",
    "names_all_attempts",
    "of_repositories",
    "require_thread",
    "unfit_for_backup",
    "visible_threads",
    "with_outcome",
    "with_task_outcome",
]
