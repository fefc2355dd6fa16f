"""Loads a thread's stored windows."""

from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from agent_worker.history import items
from agent_worker.history.window import RequestConfig, Window
from webapp.lib.db.prepared import prepared
from webapp.threads import models

_EVERY_ITEM = 2**31 - 1


def load_config(thread: models.Thread, row: models.Window) -> RequestConfig:
    return RequestConfig.load(thread.key.open(row.sealed_setup))


def load_window(thread: models.Thread, row: models.Window, length: int | None = None) -> Window:
    """Returns a window with all its items, or as it was when it had `length` of them."""
    stored = _items(thread.pk, row.number, _EVERY_ITEM if length is None else length)
    history = (items.load(thread.key.open(sealed), tag) for sealed, tag, _ in stored)
    window = Window(row.number, load_config(thread, row), history)
    window.started = {position for position, (*_, started) in enumerate(stored) if started}
    return window


@prepared
def _items(thread: UUID, window: int, length: int) -> QuerySet[models.Item, tuple[Any, str, bool]]:
    rows = models.Item.objects.filter(thread=thread, window=window, position__lt=length)
    return rows.order_by("position").values_list("sealed_json", "tag", "started")
