"""Turns zero data retention on. Once a thread has it, for whatever reason, the thread keeps it."""

from django.db import transaction
from django.db.models import Q

from agent_worker.errors import TreadleError
from agent_worker.events import Notice
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.repos.models import Repository, require_repository
from webapp.threads import record, signals
from webapp.threads.actions.erasing import one_of_many
from webapp.threads.live import announce
from webapp.threads.models import Thread, of_repositories, require_thread
from webapp.threads.retention.zdr import (
    already_left,
    entries_of,
    why_not_turn_on,
)


@transaction.atomic
def turn_on_zdr(user: User, thread: Thread) -> None:
    require_thread(user, thread, Role.MEMBER)
    thread = record.lock(thread)
    thread.refuse_if_erased()
    if not thread.zdr:
        if reason := why_not_turn_on(user, thread):
            raise TreadleError(reason)
        for each in record.lock_task(thread):
            if not each.zdr:
                _mark(each, f"{user.display_name} turned on zero data retention.")
        audit(user, thread.team, "task.zdr_on", thread.pk)


def set_repository_zdr(user: User, repository: Repository, on: bool) -> None:
    """Turns a repository's ZDR on or off. Turning it off affects only later tasks."""
    require_repository(user, repository, Role.ADMIN)
    with transaction.atomic():
        if entries_of(repository).filter(zdr=not on).update(zdr=on):
            action = "repository.zdr_on" if on else "repository.zdr_off"
            audit(user, repository.team, action, repository.name)
    repository.zdr = on
    spread_zdr()


def spread_zdr() -> None:
    """Gives ZDR to the threads of teams and repositories that have it.

    A periodic job repeats this, in case of a crash.
    """
    teams = Team.objects.filter(zdr=True)
    covered = Repository.objects.filter(Q(zdr=True) | Q(team__in=teams))
    lacking = of_repositories(covered).filter(zdr=False, erased_at=None)
    for pk in list(lacking.values_list("pk", flat=True)):
        with one_of_many(pk):
            if thread := lacking.select_for_update().filter(pk=pk).first():
                _mark(thread, f"Zero data retention is now on for {_scope(thread)}.")


def _scope(thread: Thread) -> str:
    if thread.team.zdr:
        return "this team"
    return "this repository" if thread.repository.zdr else "a repository that this task reads"


def _mark(thread: Thread, news: str) -> None:
    thread.zdr = True
    record.add_events(thread, [Notice(text=f"{news} {already_left(thread)}")], "zdr")
    signals.zdr_turned_on.send(Thread, thread=thread)
    announce.thread_changed(thread, in_list=True)
