"""Saved tasks in the home, as its owner."""

from typing import Literal
from uuid import UUID

from webapp.accounts.access import current_team
from webapp.accounts.models import User
from webapp.api import saved_tasks
from webapp.api.saved_task_bodies import NewIncomingWebhook, NewSavedTask, RunOrder, SavedTaskChange
from webapp.api.saved_tasks import find
from webapp.cli.home import setting_up
from webapp.providers.actions import import_from_environment
from webapp.providers.models import Provider, offered_models
from webapp.saved_tasks import actions, present
from webapp.saved_tasks.schemas import IncomingWebhook, RunInfo, SavedTaskInfo, Started


class LocalSavedTasks:
    def __init__(self, owner: User) -> None:
        self._owner = owner

    def all(self) -> list[SavedTaskInfo]:
        found = present.by_name(self._owner, current_team(self._owner))
        return [present.saved_task_info(each) for each in found]

    def create(self, body: NewSavedTask) -> SavedTaskInfo:
        self._offer_a_model()
        return saved_tasks.create(self._owner, body)

    def change(self, pk: UUID, body: SavedTaskChange) -> SavedTaskInfo:
        return saved_tasks.change(self._owner, pk, body)

    def delete(self, pk: UUID) -> None:
        actions.delete(self._owner, find(self._owner, pk))

    def runs(self, pk: UUID, count: int) -> list[RunInfo]:
        return present.run_infos(present.visible_runs(self._owner, find(self._owner, pk))[:count])

    def run(self, pk: UUID, body: RunOrder) -> Started:
        self._offer_a_model()
        return saved_tasks.run(self._owner, pk, body)

    def act(self, pk: UUID, action: Literal["pause", "resume"]) -> SavedTaskInfo:
        perform = actions.pause if action == "pause" else actions.resume
        perform(self._owner, find(self._owner, pk))
        return present.saved_task_info(find(self._owner, pk))

    def set_webhook(self, pk: UUID, body: NewIncomingWebhook) -> IncomingWebhook:
        return saved_tasks.set_webhook(self._owner, pk, body)

    def remove_webhook(self, pk: UUID) -> None:
        actions.remove_webhook(self._owner, find(self._owner, pk))

    def _offer_a_model(self) -> None:
        """Gives a team without models the environment's, as `treadle up` would."""
        team = current_team(self._owner)
        if not offered_models(team).exists():
            with setting_up():
                import_from_environment(team, Provider.Source.ENVIRONMENT)
