"""The name by which a host's back end knows a thread's workspace."""

import uuid

from webapp.threads.models import Thread


def workspace_name(thread: uuid.UUID, workspace: object) -> str:
    return f"task-{thread}-{workspace}"


def thread_id_of(name: str) -> uuid.UUID | None:
    try:
        return uuid.UUID(name.removeprefix("task-")[:36])
    except ValueError:
        return None


def thread_of(name: str) -> Thread | None:
    pk = thread_id_of(name)
    return Thread.objects.filter(pk=pk).first() if pk else None
