"""The queries that select threads."""

import uuid
from collections.abc import Sequence
from contextlib import suppress

from django.core.exceptions import PermissionDenied
from django.db import models

from webapp.accounts.models import Role, User
from webapp.lib.db.prepared import prepared
from webapp.repos.models import Repository, require_repository, visible_repositories
from webapp.threads.models.choices import ACTIVE, Status
from webapp.threads.models.reference import Reference
from webapp.threads.models.thread import Thread

SHOWN_WITH_THREAD = (
    *("repository", "model__provider", "checkpoint", "created_by", "erased_by"),
    *("turn", "team", "race"),
)


def visible_threads(user: User) -> models.QuerySet[Thread]:
    """Selects the threads of which the user may see every repository."""
    visible = visible_repositories(user)
    threads = Thread.objects.filter(
        models.Q(has_references=False) | ~models.Q(pk__in=_hidden(user, visible).values("thread")),
        repository__in=visible,
    )
    return threads.select_related(*SHOWN_WITH_THREAD)


def require_thread(user: User, thread: Thread, role: Role) -> None:
    """Checks that the user has the role, and may see the thread."""
    require_repository(user, thread.repository, role)
    if thread.has_references and _hidden(user, visible_repositories(user)).filter(thread=thread):
        raise PermissionDenied(
            "This task reads another repository, which is limited to some members. Ask an admin."
        )


def _hidden(user: User, visible: models.QuerySet[Repository]) -> models.QuerySet[Reference]:
    if user.is_bot:  # The forge vouches only for the repository where the request was made.
        return Reference.objects.filter(repository__limited=True)
    return Reference.objects.exclude(repository__in=visible)


def of_repositories(repositories: models.QuerySet[Repository]) -> models.QuerySet[Thread]:
    """Selects the threads that work in or read one of these repositories."""
    readers = Reference.objects.filter(repository__in=repositories).values("thread")
    return Thread.objects.filter(models.Q(repository__in=repositories) | models.Q(pk__in=readers))


def find_thread(user: User, pk: uuid.UUID) -> Thread:
    """Returns the thread with this id, or else the one that stands for the task with this id.

    Raises Thread.DoesNotExist if the user can see neither.
    """
    # Two queries, since for an OR of the two SQLite reads the whole table.
    for thread in _found_by(pk, field="pk") or _found_by(pk, field="race", listed=True):
        with suppress(PermissionDenied):
            require_thread(user, thread, Role.VIEWER)
            return thread
    raise Thread.DoesNotExist


@prepared
def _found_by(pk: uuid.UUID, *, field: str, **others: bool) -> models.QuerySet[Thread]:
    threads = Thread.objects.filter(**{field: pk}, **others)
    return threads.select_related(*SHOWN_WITH_THREAD, "repository__team")


def names_all_attempts(pk: uuid.UUID, found: Thread) -> bool:
    """Says whether the id that found the thread is that of a task which awaits its pick."""
    return found.pk != pk and found.unpicked


def with_outcome(outcome: str) -> list[models.Q]:
    """Returns conditions, of which a thread with this outcome meets one. Each has an index."""
    if outcome in (Status.COMPLETED, Status.WAITING):
        return [models.Q(status=outcome, caveat="")]
    if outcome == Status.CANCELLED:
        return [models.Q(status=outcome, caveat=""), models.Q(caveat=outcome)]
    found = [models.Q(status=outcome)] if outcome in Status.values else []
    if outcome not in ACTIVE:
        found.append(models.Q(caveat=outcome))
    return found


def with_task_outcome(outcomes: Sequence[str]) -> list[models.Q]:
    """Does what `with_outcome` does for lists, where one attempt stands for its whole task."""
    own = [each & models.Q(unpicked=False) for name in outcomes for each in with_outcome(name)]
    return [*own, models.Q(listed=True, unpicked=True, race__outcome__in=outcomes)]


def unfit_for_backup() -> models.QuerySet[Thread]:
    """Selects the threads whose keys, sealed columns, content and files a backup leaves out."""
    return Thread.objects.filter(models.Q(zdr=True) | models.Q(erased_at__isnull=False))
