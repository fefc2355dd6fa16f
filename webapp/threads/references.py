"""Gives a thread further repositories to read."""

import re
from collections.abc import Sequence

from agent_worker.errors import TreadleError
from webapp.accounts.models import Role, User
from webapp.repos.models import Repository, require_repository
from webapp.threads.models import Reference, Thread

MAX_REFERENCES = 10


def clean_references(user: User, own: Repository, chosen: Sequence[Repository]) -> list[Repository]:
    """Checks that the user may read each one, and drops repeats and the task's own repository."""
    found = [each for each in dict.fromkeys(chosen) if each != own]
    if len(found) > MAX_REFERENCES:
        raise TreadleError(f"A task can read at most {MAX_REFERENCES} other repositories.")
    for each in found:
        require_repository(user, each, Role.MEMBER)
        if each.team_id != own.team_id:
            raise TreadleError(f"{each.name} belongs to another team than {own.name}.")
        if each.detached or not each.ready:
            raise TreadleError(f"Treadle cannot read {each.name}. An admin can check its access.")
    return found


def add_references(thread: Thread, repositories: Sequence[Repository]) -> None:
    """Stores the references of a new thread, which has `has_references` set for them."""
    folders: list[str] = []
    for each in repositories:
        name = re.sub(r"[^\w.-]+", "-", each.name.rpartition("/")[2])[:50].strip(".-") or "repo"
        while name.lower() in folders:
            name = f"{name}-{each.pk}"
        folders.append(name.lower())
        thread.references.create(repository=each, folder=name)


def limited_references(thread: Thread) -> list[str]:
    """Names what the thread reads that those who see its repository's forge may not."""
    if not thread.has_references:
        return []
    limited = thread.references.filter(repository__limited=True)
    return list(limited.values_list("repository__name", flat=True))


def copy_references(source: Thread, thread: Thread) -> None:
    """Gives a new thread that holds another's content its references, and so its readers."""
    if source.has_references:
        thread.has_references = True
        thread.save(update_fields=["has_references"])
        Reference.objects.bulk_create(
            Reference(thread=thread, **each)
            for each in source.references.values("repository_id", "folder", "commit")
        )
