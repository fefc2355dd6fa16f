import logging
from functools import partial
from typing import TYPE_CHECKING, Any

from django.apps import AppConfig
from django.db import transaction

from webapp.threads import signals

if TYPE_CHECKING:
    from webapp.threads.models import Thread

log = logging.getLogger("webapp.turns")


class OperationsConfig(AppConfig):
    name = "webapp.operations"

    def ready(self) -> None:
        signals.status_changed.connect(_log_status)


def _log_status(thread: "Thread", **_: Any) -> None:
    ids = {"thread_id": str(thread.pk), "turn_id": thread.turn_id, "status": str(thread.status)}
    transaction.on_commit(partial(log.info, "The turn's status changed.", extra=ids))
