from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from webapp.threads.logs import keep_content_out_of_logs


class ThreadsConfig(AppConfig):
    name = "webapp.threads"

    def ready(self) -> None:
        connection_created.connect(_zero_freed_space)
        if not settings.CONFIG.debug:
            keep_content_out_of_logs()


def _zero_freed_space(connection: BaseDatabaseWrapper, **_: Any) -> None:
    """On every connection, since each update of a thread's row frees a copy of its key."""
    if connection.vendor == "sqlite":
        connection.connection.execute("PRAGMA secure_delete = ON")
