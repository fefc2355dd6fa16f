"""The interface through which commands reach tasks, on a server or in the data directory."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Literal, Protocol
from uuid import UUID

from agent_worker.errors import TreadleError
from agent_worker.events import Event
from webapp.api.bodies import Host, Message, NewEval, NewReview, NewTask, SetupOrder, Verdict
from webapp.api.saved_task_bodies import NewIncomingWebhook, NewSavedTask, RunOrder, SavedTaskChange
from webapp.api.schemas import Estimate, Publication, Repository, Task
from webapp.cli.outgoing import Notifications, Webhooks
from webapp.comparisons.schemas import Comparison
from webapp.environments.report import Overview
from webapp.evals.report import EvalEstimate, EvalReport, EvalSummary
from webapp.files.schemas import SentChanges
from webapp.saved_tasks.schemas import IncomingWebhook, RunInfo, SavedTaskInfo, Started
from webapp.slack.schemas import SlackStatus, SlackTokens

EvalAction = Literal["stop", "resume", "erase"]


class Watch(Protocol):
    """Follows a task's current turn from its start."""

    def poll(self) -> tuple[Sequence[Event], Task | None]:
        """Returns new events, waiting briefly at most, and the task once they are caught up."""

    def resume(self) -> None:
        """Follows on from the last event, after the turn has waited for an answer."""

    def hurry(self) -> None:
        """Stops waiting for work in this process. It is called from a signal handler."""

    def leave(self) -> Task | None:
        """Stops watching early. Returns the task if stopping has changed it."""


class Evals(Protocol):
    def summaries(self, prefix: str = "") -> list[EvalSummary]: ...
    def estimate(self, body: NewEval) -> EvalEstimate: ...
    def start(self, body: NewEval) -> EvalReport: ...
    def report(self, eval_id: UUID) -> EvalReport: ...
    def act(self, eval_id: UUID, action: EvalAction) -> EvalReport: ...

    def working(self) -> AbstractContextManager[Callable[[], None]]:
        """Yields a function to call while waiting, which starts workers here if none run."""

    def hurry(self) -> None:
        """Stops waiting for work in this process. It is called from a signal handler."""


class SavedTasks(Protocol):
    def all(self) -> list[SavedTaskInfo]: ...
    def create(self, body: NewSavedTask) -> SavedTaskInfo: ...
    def change(self, pk: UUID, body: SavedTaskChange) -> SavedTaskInfo: ...
    def delete(self, pk: UUID) -> None: ...
    def runs(self, pk: UUID, count: int) -> list[RunInfo]: ...
    def run(self, pk: UUID, body: RunOrder) -> Started: ...
    def act(self, pk: UUID, action: Literal["pause", "resume"]) -> SavedTaskInfo: ...
    def set_webhook(self, pk: UUID, body: NewIncomingWebhook) -> IncomingWebhook: ...
    def remove_webhook(self, pk: UUID) -> None: ...


class Backend(Protocol):
    def tasks(
        self, *, archived: bool | None, prefix: str = "", results: bool = False
    ) -> list[Task]:
        """Lists tasks. `results` adds their answers, errors and questions."""

    def reload(self, task: Task) -> Task:
        """Returns the task's current state, with its results."""

    def repository(self, address: str | None) -> int:
        """Returns a repository's id, attaching it if new. None means the current checkout."""

    def describe_repository(self, repository: int) -> Repository: ...

    def automatic_setup(self, repository: int, order: SetupOrder | None) -> Overview:
        """Carries out the order, if there is one, and says how the automatic setup then stands."""

    def slack(self) -> SlackStatus: ...
    def connect_slack(self, tokens: SlackTokens) -> SlackStatus: ...
    def disconnect_slack(self) -> SlackStatus: ...
    def evals(self) -> Evals: ...
    def notifications(self) -> Notifications: ...
    def webhooks(self) -> Webhooks: ...
    def saved_tasks(self) -> SavedTasks: ...
    def start(self, body: NewTask) -> Task: ...
    def review(self, body: NewReview) -> Task: ...
    def estimate(self, body: NewTask) -> Estimate: ...
    def pick(self, task: Task, number: int | None) -> Task: ...
    def comparison(self, task: Task) -> Comparison: ...
    def compare_again(self, task: Task) -> None: ...
    def follow_up(self, task: Task, body: Message) -> Task: ...
    def decide(self, task: Task, body: Verdict) -> Task: ...
    def allow_host(self, task: Task, body: Host) -> Task: ...
    def stop(self, task: Task) -> Task: ...
    def archive(self, task: Task) -> Task: ...
    def unarchive(self, task: Task) -> Task: ...
    def erase(self, task: Task) -> Task: ...
    def patch(self, task: Task) -> bytes: ...
    def sent_changes(self, task: Task) -> list[SentChanges]: ...
    def check(self, task: Task) -> Task: ...
    def publish(self, task: Task, approve: str) -> Task: ...
    def publication(self, task: Task) -> Publication: ...
    def watch(self, task: Task) -> AbstractContextManager[Watch]: ...


def connect(*, apply_policy: bool = True) -> Backend:
    """Returns the server's or the data directory's back end.

    Imports are lazy, so a client loads no Django.
    """
    url, token = (os.environ.get(f"TREADLE_{name}", "").strip() for name in ("URL", "TOKEN"))
    if url and token:
        from webapp.cli.connection import Connection
        from webapp.cli.remote import Remote

        return Remote(Connection(url, token))
    if url or token:
        raise TreadleError(
            f"TREADLE_{'TOKEN' if url else 'URL'} is not set. A server takes both TREADLE_URL and "
            "TREADLE_TOKEN; its Settings page makes tokens. To work on the data directory, "
            "unset both."
        )
    from webapp.cli.home import open_home

    owner = open_home()
    from webapp.cli.local import Local

    local = Local(owner)
    if apply_policy:
        local.apply_policy()
    return local
