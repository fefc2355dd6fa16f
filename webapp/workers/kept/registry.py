"""The sandboxes that this process keeps."""

from typing import TYPE_CHECKING
from uuid import UUID

from agent_worker.lib.stop import Stop

if TYPE_CHECKING:
    from webapp.workers.kept.kept import Kept


class Registry:
    def __init__(self) -> None:
        self.is_keeping = False
        """False in a process that ends with its task, such as `treadle run`."""
        self.opening: dict[UUID, Stop] = {}
        """The signal that stops each sandbox that is being opened, by its lease's token."""
        self._kept: dict[UUID, Kept] = {}

    def get(self, thread_id: UUID) -> "Kept | None":
        kept = self.find(thread_id)
        return None if kept is None or kept.ended.is_set() else kept

    def find(self, thread_id: UUID) -> "Kept | None":
        """Returns a thread's sandbox, even one that has ended and is still being saved."""
        return self._kept.get(thread_id)

    def all(self) -> "list[Kept]":
        return list(self._kept.copy().values())

    def add(self, kept: "Kept") -> None:
        if earlier := self.find(kept.thread.pk):  # Its lease is lost, and it has yet to notice.
            earlier.abandon()
        self._kept[kept.thread.pk] = kept

    def remove(self, kept: "Kept") -> None:
        if self.find(kept.thread.pk) is kept:
            self._kept.pop(kept.thread.pk, None)


registry = Registry()
