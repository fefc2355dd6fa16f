"""Streams a task's events and state as server-sent events."""

import asyncio
import time
from contextlib import suppress
from uuid import UUID

from channels.db import database_sync_to_async

from webapp.accounts.actions.tokens import authenticate_token
from webapp.api import present
from webapp.api.errors import BAD_TOKEN, NOT_FOUND
from webapp.api.schemas import Error, Problem
from webapp.api.streaming import Chunks
from webapp.threads.live import subscriptions
from webapp.threads.models import Thread, find_thread, names_all_attempts
from webapp.threads.read_audit import note_reading

POLL_SECONDS = 2
KEEP_ALIVE_SECONDS = 10
BATCH = 200


class Feed:
    def __init__(
        self, secret: str, task_id: UUID, thread: Thread, after: int, *, until_idle: bool
    ) -> None:
        self._secret, self._task_id, self._thread, self._after = secret, task_id, thread, after
        self._until_idle = until_idle
        self._task = ""
        self._more = self._ended = False

    async def chunks(self) -> Chunks:
        """Yields the stream, polling for news. A wake-up only makes it read sooner.

        Each read borrows a thread and a database connection.
        """
        read = database_sync_to_async(self._read, thread_sensitive=False)
        sent_at = time.monotonic()
        while not self._ended:
            thread = self._thread  # A pick can make it another.
            async with subscriptions.changes_of(thread) as changed:
                while thread == self._thread and not self._ended:
                    changed.clear()
                    text = await read()
                    if text or time.monotonic() - sent_at >= KEEP_ALIVE_SECONDS:
                        yield text or ": keep-alive\n\n"
                        sent_at = time.monotonic()
                    if not (self._more or self._ended):
                        with suppress(TimeoutError):
                            await asyncio.wait_for(changed.wait(), POLL_SECONDS)

    def _read(self) -> str:
        """Reads what is new.

        It checks access each time, since that can be revoked at any moment.
        """
        if (user := authenticate_token(self._secret)) is None:
            return self._end("unauthenticated", BAD_TOKEN)
        try:
            self._thread = thread = find_thread(user, self._task_id)
        except Thread.DoesNotExist:
            return self._end("not_found", NOT_FOUND)
        text, self._more = "", False
        if not (thread.erased_at or names_all_attempts(self._task_id, thread)):
            page = present.events(thread, self._after, BATCH)
            self._after, self._more = page.after, page.more
            for each in page.items:
                text += f"id: {each.number}\ndata: {each.model_dump_json()}\n\n"
        if text:
            note_reading(user, thread)
        if not self._more:
            shown = present.task(thread, self._task_id)
            self._ended = bool(thread.erased_at) or (self._until_idle and not shown.active)
            if (task := shown.model_dump_json()) != self._task:
                self._task = task
                text += f"event: task\ndata: {task}\n\n"
        return text

    def _end(self, code: str, message: str) -> str:
        self._ended = True
        error = Error(error=Problem(code=code, message=message, fields=[]))
        return f"event: error\ndata: {error.model_dump_json()}\n\n"
