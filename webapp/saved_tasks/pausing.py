"""Pauses a saved task that keeps failing or has lost its owner, and tells people so."""

from contextlib import suppress

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from webapp.accounts.access import has_role
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, User, members_of
from webapp.notifications.channels import Message
from webapp.notifications.models import Kind
from webapp.notifications.sending import notify, topic, withdraw
from webapp.saved_tasks.models import Run, SavedTask, locked, visible_saved_tasks
from webapp.saved_tasks.starting import has_failed, unfinished

FAILURES = 3
TOPIC = "saved task paused"
FAILING = "Its runs have failed three times in a row."
OWNER_IS_OUT = "Its owner, {}, may no longer start it. Whoever resumes it becomes the owner."
RESTORED = (
    "Treadle was restored from a backup, which knows of no run or pull request that came later."
)


def active_saved_tasks() -> QuerySet[SavedTask]:
    """Selects those that a schedule or a webhook can start."""
    found = SavedTask.objects.filter(paused="").exclude(schedule="", webhook_scheme="")
    return found.select_related("owner", "team")


def pause_if_owner_is_out(saved: SavedTask) -> bool:
    """Returns whether it has paused the saved task."""
    if _may_start(saved.owner, saved):
        return False
    with suppress(SavedTask.DoesNotExist), transaction.atomic():
        saved = locked(saved)
        if not (saved.paused or _may_start(saved.owner, saved)):
            _pause(saved, OWNER_IS_OUT.format(saved.owner.display_name), "owner")
            return True
    return False


@transaction.atomic
def pause_after_restore() -> None:
    for saved in active_saved_tasks():
        _pause(saved, RESTORED, "restore")


def count_failures(runs: QuerySet[Run]) -> None:
    """Looks once at each run that has ended, and pauses its repository at the third failure."""
    waiting = runs.filter(awaits_count=True)
    for run in waiting.exclude(pk__in=unfinished(waiting).values("pk")).order_by("pk"):
        with suppress(SavedTask.DoesNotExist), transaction.atomic():
            saved = locked(run.saved_task)
            if Run.objects.filter(pk=run.pk, awaits_count=True).update(awaits_count=False):
                _pause_if_failing(saved, run.repository_id)


def _pause_if_failing(saved: SavedTask, repository_id: int) -> None:
    target = saved.targets.filter(repository=repository_id, paused=False).first()
    if target is None or saved.paused:
        return
    runs = saved.runs.filter(repository=repository_id, pk__gt=target.counted_after)
    runs = runs.exclude(cause=Run.Cause.MANUAL).exclude(state=Run.State.SKIPPED)
    ended = runs.exclude(pk__in=unfinished(runs).values("pk")).select_related("thread")
    # By their outcomes as they are now, so a task that someone has since fixed ends the streak.
    if sum(map(has_failed, ended.order_by("-pk")[:FAILURES])) < FAILURES:
        return
    target.paused = True
    target.save(update_fields=["paused"])
    if saved.targets.filter(paused=False).exists():
        details = {"cause": "failures", "repository": target.repository.name}
        audit(None, saved.team, "saved_task.paused", saved.pk, **details)
        _tell(saved)
    else:
        _pause(saved, FAILING, "failures")


def _may_start(user: User, saved: SavedTask) -> bool:
    is_member = has_role(user, saved.team, Role.MEMBER)
    return is_member and visible_saved_tasks(user).filter(pk=saved.pk).exists()


def _pause(saved: SavedTask, reason: str, cause: str) -> None:
    saved.paused, saved.next_run_at = reason, None
    saved.save(update_fields=["paused", "next_run_at"])
    audit(None, saved.team, "saved_task.paused", saved.pk, cause=cause)
    _tell(saved)


def _tell(saved: SavedTask) -> None:
    """Notifies the owner, and the team's admins if the owner can do nothing about it."""
    people = {saved.owner}
    if not _may_start(saved.owner, saved):
        people |= {each.user for each in members_of(saved.team).filter(role=Role.ADMIN)}
    withdraw(TOPIC, saved.pk)  # One message covers all the repositories that are paused by then.
    for user in people:
        notify(user, saved.team, Kind.NEEDS_YOU, TOPIC, saved.pk)


@topic(TOPIC)
def describe_pause(user: User, about: str) -> Message | None:
    saved = SavedTask.objects.filter(pk=about).first()
    if saved is None or not has_role(user, saved.team, Role.VIEWER):
        return None
    failing = sorted(saved.targets.filter(paused=True).values_list("repository__name", flat=True))
    if not (saved.paused or failing):
        return None
    if not visible_saved_tasks(user).filter(pk=saved.pk).exists():
        headline = "A saved task of yours is paused, as you may no longer use its repositories"
        return Message(headline, f"{settings.SITE_URL}/saved/")
    headline, url = "A saved task is paused", settings.SITE_URL + saved.get_absolute_url()
    used = (*saved.repositories.all(), *saved.references.all())
    if saved.zdr or saved.team.zdr or any(each.has_zdr for each in used):
        return Message(headline, url)
    detail = saved.paused or f"{FAILING} It is paused in {', '.join(failing)} only."
    return Message(headline, url, saved.name, detail)
