"""Every change that people make to saved tasks, whether by page, API or command line."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Max

from agent_worker.errors import TreadleError
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.repos.models import Repository
from webapp.saved_tasks import cleaning, signatures, starting
from webapp.saved_tasks.models import Run, SavedTask, Scheme, locked, visible_saved_tasks
from webapp.saved_tasks.scheduling import plan_next_run

MAX_SAVED_TASKS = 200
CHANGED = "Someone has changed this saved task meanwhile. Look at it again."


@transaction.atomic
def create(user: User, team: Team, given: Mapping[str, Any]) -> SavedTask:
    """Saves a task. `given` has values for the fields that `cleaning.values_of` names."""
    require(user, team, Role.MEMBER)
    if SavedTask.objects.filter(team=team).count() >= MAX_SAVED_TASKS:
        raise TreadleError(f"A team can have {MAX_SAVED_TASKS} saved tasks. Delete one first.")
    saved = SavedTask.objects.create(team=team, owner=user)
    _apply(user, saved, given)
    audit(user, team, "saved_task.created", saved.pk, schedule=saved.schedule)
    return saved


@transaction.atomic
def change(user: User, saved: SavedTask, given: Mapping[str, Any]) -> SavedTask:
    """Changes the given fields. The user becomes the owner, so nobody's words run as another."""
    saved = _locked_for(user, saved)
    if changed := _apply(user, saved, given):
        audit(user, saved.team, "saved_task.changed", saved.pk, fields=changed)
    return saved


@transaction.atomic
def delete(user: User, saved: SavedTask) -> None:
    """Deletes it and its list of runs. The tasks that it started stay."""
    saved = _locked_for(user, saved)
    audit(user, saved.team, "saved_task.deleted", saved.pk)
    saved.delete()


def run_now(
    user: User,
    saved: SavedTask,
    repositories: Sequence[Repository] | None = None,
    version: int | None = None,
) -> list[Run]:
    """Starts it as the user, in its own repositories unless others are given."""
    _require_member(user, saved)
    if repositories is None:
        repositories = list(saved.repositories.order_by("name"))
    repositories = cleaning.clean_repositories(user, saved.team, repositories)
    if not repositories:
        raise TreadleError("Choose a repository to run it in.")
    plans = starting.prepare(saved, user, repositories, Run.Cause.MANUAL)
    with transaction.atomic():
        version = saved.version if version is None else version
        return starting.start(_locked_for(user, saved, version), plans)


@transaction.atomic
def pause(user: User, saved: SavedTask) -> None:
    saved = _locked_for(user, saved)
    if not saved.paused:
        saved.paused, saved.next_run_at = f"{user.display_name} paused it.", None
        saved.save(update_fields=["paused", "next_run_at"])
        audit(user, saved.team, "saved_task.paused", saved.pk)


@transaction.atomic
def resume(user: User, saved: SavedTask, version: int | None = None) -> None:
    """Resumes it in all its repositories, as the user. It makes up for no missed run."""
    saved = _locked_for(user, saved, version)
    if not (saved.paused or saved.targets.filter(paused=True).exists()):
        return
    latest = saved.runs.aggregate(latest=Max("pk"))["latest"] or 0
    saved.targets.update(paused=False, counted_after=latest)
    saved.owner, saved.paused = user, ""
    if saved.next_run_at is None:
        plan_next_run(saved)
    saved.save()
    audit(user, saved.team, "saved_task.resumed", saved.pk)


@transaction.atomic
def set_webhook(
    user: User, saved: SavedTask, scheme: str, secret: str = "", version: int | None = None
) -> str:
    """Turns the webhook on or replaces its secret, as the user, and returns the secret.

    `secret` is for a sender that makes its own.
    """
    saved = _locked_for(user, saved, version)
    if not saved.targets.exists():
        raise TreadleError("A webhook needs a repository to run in. Add one to the saved task.")
    saved.webhook_secret = signatures.clean_secret(Scheme(scheme), secret)
    saved.webhook_scheme, saved.webhook_refusal, saved.owner = scheme, "", user
    saved.version += 1
    saved.save()
    audit(user, saved.team, "saved_task.webhook_set", saved.pk, scheme=scheme)
    return saved.webhook_secret


@transaction.atomic
def remove_webhook(user: User, saved: SavedTask) -> None:
    saved = _locked_for(user, saved)
    if saved.webhook_scheme:
        saved.webhook_scheme = saved.webhook_secret = saved.webhook_refusal = ""
        saved.save()
        audit(user, saved.team, "saved_task.webhook_removed", saved.pk)


def _require_member(user: User, saved: SavedTask) -> None:
    require(user, saved.team, Role.MEMBER)
    if not visible_saved_tasks(user).filter(pk=saved.pk).exists():
        raise PermissionDenied("This saved task is gone, or uses a repository that you cannot.")


def _locked_for(user: User, saved: SavedTask, version: int | None = None) -> SavedTask:
    try:
        saved = locked(saved)
    except SavedTask.DoesNotExist:
        raise TreadleError("This saved task has been deleted.") from None
    _require_member(user, saved)
    if version not in (None, saved.version):
        raise TreadleError(CHANGED)
    return saved


def _apply(user: User, saved: SavedTask, given: Mapping[str, Any]) -> list[str]:
    """Stores the values, and returns the names of those that differ."""
    old = cleaning.values_of(saved)
    new = cleaning.clean(user, saved, old | dict(given))
    changed = [name for name in new if new[name] != old[name]]
    if not changed:
        return []
    saved.repositories.set(new.pop("repositories"))
    saved.references.set(new.pop("references"))
    for name, value in new.items():
        setattr(saved, name, value)
    saved.owner, saved.version = user, saved.version + 1
    if {"schedule", "time_zone"} & {*changed}:  # Any other edit leaves a due run due.
        plan_next_run(saved)
    saved.save()
    return changed
