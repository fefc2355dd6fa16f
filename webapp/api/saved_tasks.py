"""Turns requests about saved tasks into the pages' actions, for the API and the command line."""

from typing import Any
from uuid import UUID

from django.db import transaction

from agent_worker.errors import TreadleError
from agent_worker.rules import Rules
from webapp.accounts.access import current_team
from webapp.accounts.models import Role, Team, User
from webapp.api.actions import named_model
from webapp.api.saved_task_bodies import NewIncomingWebhook, NewSavedTask, RunOrder, SavedTaskChange
from webapp.repos.models import Repository, visible_repositories
from webapp.saved_tasks import actions, present
from webapp.saved_tasks.models import SavedTask, locked, visible_saved_tasks
from webapp.saved_tasks.schemas import IncomingWebhook, SavedTaskInfo, Started
from webapp.saved_tasks.starters import STARTERS


def find(user: User, pk: UUID) -> SavedTask:
    return visible_saved_tasks(user).get(pk=pk)


def create(user: User, body: NewSavedTask) -> SavedTaskInfo:
    team, given = current_team(user, Role.MEMBER), {}
    if body.starter is not None:
        if body.starter not in STARTERS:
            raise TreadleError(f"There is no such starter. There are: {', '.join(STARTERS)}.")
        given = STARTERS[body.starter].values()
    given |= _values(user, team, body, given.get("rules", Rules()))
    return present.saved_task_info(actions.create(user, team, given))


@transaction.atomic
def change(user: User, pk: UUID, body: SavedTaskChange) -> SavedTaskInfo:
    saved = locked(find(user, pk))
    given = _values(user, saved.team, body, saved.rules)
    return present.saved_task_info(actions.change(user, saved, given))


def run(user: User, pk: UUID, body: RunOrder) -> Started:
    saved = find(user, pk)
    ids = body.repositories
    repositories = None if ids is None else _repositories(user, saved.team, ids)
    return Started(runs=present.run_infos(actions.run_now(user, saved, repositories, body.version)))


def set_webhook(user: User, pk: UUID, body: NewIncomingWebhook) -> IncomingWebhook:
    secret = actions.set_webhook(user, find(user, pk), body.scheme, body.secret)
    return present.webhook_info(find(user, pk), secret)


def _values(user: User, team: Team, body: SavedTaskChange, rules: Rules) -> dict[str, Any]:
    given = body.model_dump(exclude_none=True, exclude={"starter"})
    given["rules"] = rules.model_copy(update=given["rules"])
    if "model" in given:
        given["model"] = named_model(team, given["model"] or None)
    for name in {"repositories", "references"} & given.keys():
        given[name] = _repositories(user, team, given[name])
    return given


def _repositories(user: User, team: Team, ids: list[int]) -> list[Repository]:
    found = visible_repositories(user).filter(team=team).in_bulk(ids)
    if unknown := [pk for pk in ids if pk not in found]:
        raise TreadleError(f"There is no repository {unknown[0]} that you can use.")
    return [found[pk] for pk in ids]
