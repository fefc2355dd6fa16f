"""Websockets that keep a page current. A wake-up only makes them read the database sooner."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.core.exceptions import PermissionDenied

from agent_worker.events import HostSeen, Live, Notice, UserMessage
from webapp.accounts.access import current_team
from webapp.accounts.models import User
from webapp.threads import announce, transcript
from webapp.threads.models import Thread, visible_threads
from webapp.threads.reading import note_reading
from webapp.threads.record import read_events

log = logging.getLogger(__name__)

POLL_SECONDS = 2
FORBIDDEN = 4403
SERVER_ERROR = 4500

Update = dict[str, Any]


class PageConsumer(AsyncJsonWebsocketConsumer):
    """Sends what has changed, and an empty update when nothing has, as a sign of life."""

    user: User
    _pump: asyncio.Task[None] | None = None

    def group(self) -> str:
        """Raises PermissionDenied, as `read` does once access has been lost."""
        raise NotImplementedError

    def read(self, stale: bool) -> Update:
        """`stale` says that the database may have changed."""
        raise NotImplementedError

    async def connect(self) -> None:
        self.query = dict(parse_qsl(self.scope["query_string"].decode("latin-1")))
        self._woken = asyncio.Event()
        self._read_at = 0.0
        self._sent: Update = {}
        user = self.scope["user"]
        try:
            if not (isinstance(user, User) and self._same_origin()):
                raise PermissionDenied
            self.user = user
            self.groups = [await database_sync_to_async(self.group)()]
        except PermissionDenied:
            # Accepted first, since a browser cannot tell a refused handshake from a dead server.
            await self.accept()
            await self.close(FORBIDDEN)
            return
        announce.publisher.listen_here()
        await self.channel_layer.group_add(self.groups[0], self.channel_name)
        await self.accept()
        self._pump = asyncio.create_task(self._keep_current())

    async def disconnect(self, code: int) -> None:
        if self._pump:
            self._pump.cancel()

    async def receive(self, *_: Any, **__: Any) -> None:
        """Pages only listen here. They act through forms."""

    async def changed(self, _: Update) -> None:
        self._read_at = 0
        self._woken.set()

    def if_changed(self, **parts: str) -> Update:
        news = {name: value for name, value in parts.items() if self._sent.get(name) != value}
        self._sent |= news
        return news

    async def _keep_current(self) -> None:
        try:
            while True:
                self._woken.clear()
                stale = time.monotonic() - self._read_at >= POLL_SECONDS
                self._read_at = time.monotonic() if stale else self._read_at
                update = await database_sync_to_async(self._read, thread_sensitive=False)(stale)
                await self.send_json(update)
                if update.get("more"):
                    await self.changed({})
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), POLL_SECONDS)
        except PermissionDenied:
            await self.close(FORBIDDEN)
        except OSError:
            pass  # The browser has gone.
        except Exception:
            log.exception("A websocket failed; its page will reconnect.")
            await self.close(SERVER_ERROR)

    def _read(self, stale: bool) -> Update:
        session = self.scope["session"]
        if stale and not session.exists(session.session_key or ""):  # Signed out since.
            raise PermissionDenied
        return self.read(stale)

    def _same_origin(self) -> bool:
        """Browsers send cookies with a websocket that any site opens."""
        headers = {name: value.decode("latin-1") for name, value in self.scope["headers"]}
        origin = headers.get(b"origin")
        if origin is None:
            return False
        return origin == settings.PUBLIC_URL or urlsplit(origin).netloc == headers.get(b"host")


class TaskListConsumer(PageConsumer):
    def group(self) -> str:
        return announce.team_group(current_team(self.user).pk)

    def read(self, stale: bool) -> Update:
        team = current_team(self.user)
        return self.if_changed(list=transcript.task_list(self.user, team.pk, self.query))


class TaskConsumer(PageConsumer):
    _live: tuple[int, list[Live]] = (0, [])
    _erased = False
    _settled = 0
    """The last event sent that ends the live text before it."""

    def group(self) -> str:
        after = self.query.get("after", "")
        self._cursor = int(after) if after.isascii() and after.isdigit() and len(after) < 10 else 0
        thread = self._thread()
        note_reading(self.user, thread)
        return announce.thread_group(thread.pk)

    async def live(self, message: Update) -> None:
        self._live = (message["after"], [Live(*part) for part in message["parts"]])
        self._woken.set()

    def read(self, stale: bool) -> Update:
        after, parts = self._live
        update = self._catch_up() if stale or after > self._cursor else {}
        if self._erased:
            return {"erased": True}
        current = self._settled <= after <= self._cursor
        return update | self.if_changed(live=transcript.live(parts if current else []))

    def _catch_up(self) -> Update:
        thread = self._thread()
        if thread.erased_at:
            self._erased = True
            return {}
        events = read_events(thread, self._cursor, transcript.EVENTS_A_PAGE)
        for number, event in events:
            self._cursor = number
            self._settled = (
                self._settled if isinstance(event, UserMessage | Notice | HostSeen) else number
            )
        update = self.if_changed(head=transcript.head(thread))
        if events:
            update |= {"entries": transcript.entries(events), "after": self._cursor}
        return update | ({"more": True} if self._cursor < thread.last_event else {})

    def _thread(self) -> Thread:
        thread = visible_threads(self.user).filter(**self.scope["url_route"]["kwargs"]).first()
        if thread is None:
            raise PermissionDenied
        return thread
