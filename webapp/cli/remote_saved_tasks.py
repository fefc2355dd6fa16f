"""Saved tasks on a server, through its API."""

from typing import Literal
from uuid import UUID

from webapp.api.saved_task_bodies import NewIncomingWebhook, NewSavedTask, RunOrder, SavedTaskChange
from webapp.api.schemas import Page
from webapp.cli.connection import Connection
from webapp.saved_tasks.schemas import IncomingWebhook, RunInfo, SavedTaskInfo, Started


class RemoteSavedTasks:
    def __init__(self, connection: Connection) -> None:
        self._server = connection

    def all(self) -> list[SavedTaskInfo]:
        return self._server.get(Page[SavedTaskInfo], "saved-tasks", limit=200).items

    def create(self, body: NewSavedTask) -> SavedTaskInfo:
        return self._server.post(SavedTaskInfo, "saved-tasks", body)

    def change(self, pk: UUID, body: SavedTaskChange) -> SavedTaskInfo:
        given = body.model_dump(exclude_defaults=True)
        answer = self._server.send("PATCH", f"saved-tasks/{pk}", json=given)
        return self._server.parse(SavedTaskInfo, answer)

    def delete(self, pk: UUID) -> None:
        self._server.send("DELETE", f"saved-tasks/{pk}")

    def runs(self, pk: UUID, count: int) -> list[RunInfo]:
        return self._server.get(Page[RunInfo], f"saved-tasks/{pk}/runs", limit=count).items

    def run(self, pk: UUID, body: RunOrder) -> Started:
        return self._server.post(Started, f"saved-tasks/{pk}/runs", body)

    def act(self, pk: UUID, action: Literal["pause", "resume"]) -> SavedTaskInfo:
        return self._server.post(SavedTaskInfo, f"saved-tasks/{pk}/{action}")

    def set_webhook(self, pk: UUID, body: NewIncomingWebhook) -> IncomingWebhook:
        return self._server.post(IncomingWebhook, f"saved-tasks/{pk}/webhook", body)

    def remove_webhook(self, pk: UUID) -> None:
        self._server.send("DELETE", f"saved-tasks/{pk}/webhook")
