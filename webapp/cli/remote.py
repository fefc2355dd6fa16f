"""The commands' back end that is a client of a server's API."""

import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from agent_worker.errors import TreadleError
from agent_worker.events import Attachment
from webapp.api.bodies import (
    Host,
    Message,
    NewRepository,
    NewReview,
    NewTask,
    Pick,
    Publish,
    SetupOrder,
    Verdict,
)
from webapp.api.sandboxes import Sandbox
from webapp.api.schemas import Estimate, Page, Publication, Repository, Task
from webapp.cli.backend import Evals, Files, SavedTasks, Watch
from webapp.cli.connection import Connection, Shape
from webapp.cli.files_on_server import ServerFiles
from webapp.cli.outgoing import Notifications, Webhooks, reporting_presence
from webapp.cli.remote_evals import RemoteEvals
from webapp.cli.remote_outgoing import RemoteNotifications, RemoteWebhooks
from webapp.cli.remote_saved_tasks import RemoteSavedTasks
from webapp.cli.server_repositories import addresses_for, find_attached
from webapp.cli.server_watch import ServerWatch
from webapp.comparisons.schemas import Comparison
from webapp.environments.report import Overview
from webapp.files.schemas import SentChanges, SentList
from webapp.previews.schemas import Previews
from webapp.repos.address import parse_address
from webapp.slack.schemas import SlackStatus, SlackTokens


class Remote:
    def __init__(self, connection: Connection) -> None:
        self._server = connection

    def tasks(
        self, *, archived: bool | None, prefix: str = "", results: bool = False
    ) -> list[Task]:
        query = {"archived": archived, "id_prefix": prefix, "results": results}
        return list(self._all(Page[Task], "tasks", **query))

    def reload(self, task: Task) -> Task:
        return self._server.get(Task, f"tasks/{task.id}")

    def repository(self, address: str | None) -> int:
        addresses = addresses_for(address, is_this_host=self._server.is_this_host)
        listed = (each.model_dump() for each in self._all(Page[Repository], "repositories"))
        if found := find_attached(addresses, listed):
            return found
        try:
            body = NewRepository(address=addresses[0])
            return self._server.post(Repository, "repositories", body).id
        except TreadleError as error:
            url = parse_address(addresses[0]).url
            raise TreadleError(f"{url} is not attached, and attaching it failed. {error}") from None

    def describe_repository(self, repository: int) -> Repository:
        return self._server.get(Repository, f"repositories/{repository}")

    def automatic_setup(self, repository: int, order: SetupOrder | None) -> Overview:
        path = f"repositories/{repository}/environment/automatic"
        return (
            self._server.post(Overview, path, order) if order else self._server.get(Overview, path)
        )

    def slack(self) -> SlackStatus:
        return self._server.get(SlackStatus, "slack")

    def connect_slack(self, tokens: SlackTokens) -> SlackStatus:
        answer = self._server.send("PUT", "slack", json=tokens.model_dump())
        return self._server.parse(SlackStatus, answer)

    def disconnect_slack(self) -> SlackStatus:
        return self._server.parse(SlackStatus, self._server.send("DELETE", "slack"))

    def saved_tasks(self) -> SavedTasks:
        return RemoteSavedTasks(self._server)

    def evals(self) -> Evals:
        return RemoteEvals(self._server)

    def notifications(self) -> Notifications:
        return RemoteNotifications(self._server)

    def webhooks(self) -> Webhooks:
        return RemoteWebhooks(self._server)

    def start(self, body: NewTask, key: str = "") -> Task:
        return self._server.post(Task, "tasks", body, key=key or str(uuid.uuid4()))

    def review(self, body: NewReview) -> Task:
        return self._server.post(Task, "reviews", body)

    def estimate(self, body: NewTask) -> Estimate:
        return self._server.post(Estimate, "tasks/estimate", body)

    def pick(self, task: Task, number: int | None) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/pick", Pick(attempt=number))

    def comparison(self, task: Task) -> Comparison:
        return self._server.get(Comparison, f"tasks/{task.id}/comparison")

    def compare_again(self, task: Task) -> None:
        self._server.post(Comparison, f"tasks/{task.id}/compare")

    def follow_up(self, task: Task, body: Message) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/messages", body)

    def decide(self, task: Task, body: Verdict) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/approvals", body)

    def allow_host(self, task: Task, body: Host) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/grants", body)

    def stop(self, task: Task) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/stop")

    def archive(self, task: Task) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/archive")

    def unarchive(self, task: Task) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/unarchive")

    def sandbox(self, task: Task) -> Sandbox:
        return self._server.get(Sandbox, f"tasks/{task.id}/sandbox")

    def open_sandbox(self, task: Task) -> Sandbox:
        return self._server.post(Sandbox, f"tasks/{task.id}/sandbox")

    def end_sandbox(self, task: Task) -> Sandbox:
        return self._server.parse(Sandbox, self._server.send("DELETE", f"tasks/{task.id}/sandbox"))

    def erase(self, task: Task) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/erase")

    def server(self, task: Task) -> Connection:
        return self._server

    def previews(self, task: Task) -> Previews:
        return self._server.get(Previews, f"tasks/{task.id}/previews")

    def patch(self, task: Task) -> bytes:
        return self._server.send("GET", f"tasks/{task.id}/diff")

    def files(self, task: Task) -> Files:
        return ServerFiles(self._server, task)

    def sent_changes(self, task: Task) -> list[SentChanges]:
        return self._server.get(SentList, f"tasks/{task.id}/uploads").items

    def attachments(self, task: Task) -> list[Attachment]:
        return self._server.get(Page[Attachment], f"tasks/{task.id}/attachments").items

    def attachment(self, task: Task, name: str) -> bytes:
        return self._server.send("GET", f"tasks/{task.id}/attachments/{name}")

    def image(self, task: Task, name: str) -> bytes:
        return self._server.send("GET", f"tasks/{task.id}/images/{name}")

    def check(self, task: Task) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/check")

    def publish(self, task: Task, approve: str) -> Task:
        return self._server.post(Task, f"tasks/{task.id}/publish", Publish(approve=approve))

    def publication(self, task: Task) -> Publication:
        return self._server.get(Publication, f"tasks/{task.id}/publication")

    @contextmanager
    def watch(self, task: Task) -> Iterator[Watch]:
        report = partial(self._server.send, "POST", f"tasks/{task.id}/watching")
        with closing(ServerWatch(self._server, task)) as watch, reporting_presence(report):
            yield watch

    def _all(self, shape: type[Page[Shape]], path: str, **query: Any) -> Iterator[Shape]:
        cursor: str | None = ""
        while cursor is not None:
            page = self._server.get(shape, path, cursor=cursor, limit=200, **query)
            yield from page.items
            cursor = page.next
