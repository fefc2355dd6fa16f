"""Removes the workspaces of erased threads. Only the host that has one can."""

from agent_worker.sandbox.backend import Backend
from webapp.threads.models import Thread
from webapp.workers.kept.registry import registry
from webapp.workers.workspace.backend import get_backend, home_backend
from webapp.workers.workspace.names import thread_of

WATCH_SECONDS = 2


class ErasureWatch:
    """Watches for erased threads, including those erased while this worker was down."""

    def __init__(self) -> None:
        self._dealt_with = 0

    def look(self) -> None:
        erased = Thread.objects.filter(erased_at__isnull=False).count()
        if erased != self._dealt_with and remove_erased_workspaces():
            self._dealt_with = erased


def remove_erased_workspaces() -> bool:
    """Removes the workspaces of erased threads, and says whether all are gone.

    Raises SandboxError if the container engine does not answer.
    """
    in_home = _remove_from(home_backend())
    backend = get_backend()
    return (backend.stores_in_home or _remove_from(backend)) and in_home


def _remove_from(backend: Backend) -> bool:
    gone = True
    for name in backend.names():
        if (thread := thread_of(name)) and thread.erased_at:
            if kept := registry.find(thread.pk):
                kept.abandon()
            thread.delete_files()  # In case its worker wrote one, and then died.
            backend.remove(name)
            gone &= name not in backend.names()
    return gone
