"""Websockets that keep a page current. A wake-up only makes them read the database sooner.

A socket holds a cursor and no queue, so a slow browser costs neither memory nor a worker's time.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from asgiref.sync import ThreadSensitiveContext
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.core.exceptions import PermissionDenied

from webapp.accounts import page_team
from webapp.accounts.access import current_team
from webapp.accounts.models import User
from webapp.lib import rate_limit
from webapp.lib.parsing import read_number
from webapp.pages.task_list import render_list
from webapp.threads.live import announce, reader
from webapp.threads.live.subscriptions import Listener, catch_up, listening
from webapp.threads.live.text import Receiver
from webapp.threads.models import visible_threads
from webapp.threads.read_audit import note_reading
from webapp.threads.render.live_text import LiveText

log = logging.getLogger(__name__)

POLL_SECONDS = 2
LIST_PAUSE_SECONDS = 0.5
MAX_MESSAGES_PER_MINUTE = 60
MAX_MESSAGE_SIZE = 4096
TOO_BIG = 1009
TOO_MANY = 4429
FORBIDDEN = 4403
SERVER_ERROR = 4500

Update = dict[str, Any]


def same_origin(scope: Mapping[str, Any]) -> bool:
    """Says whether our own page opened a websocket. Browsers send cookies for any site's."""
    headers: dict[bytes, str] = {name: value.decode("latin-1") for name, value in scope["headers"]}
    origin = headers.get(b"origin")
    if origin is None:
        return False
    return origin == settings.PUBLIC_URL or urlsplit(origin).netloc == headers.get(b"host")


class PageConsumer(AsyncJsonWebsocketConsumer):
    """Sends what has changed, and an empty update when nothing has, as a sign of life."""

    channel_layer_alias = ""  # It listens through threads/live/subscriptions.py.
    user: User
    _pump: asyncio.Task[None] | None = None
    _over_limit = False

    def admit(self) -> int:
        """Returns the team's id. Raises PermissionDenied, as `read` does once access is lost."""
        raise NotImplementedError

    def topics(self) -> Mapping[str, Listener]:
        raise NotImplementedError

    async def read(self, stale: bool) -> Update:
        """Returns the next update. `stale` says that the database may have changed."""
        raise NotImplementedError

    async def connect(self) -> None:
        self.query = dict(parse_qsl(self.scope["query_string"].decode("latin-1")))
        self._rate_key = f"socket:{uuid4()}"
        self._woken = asyncio.Event()
        self._stale = True
        self._sent: Update = {}
        user = self.scope["user"]
        try:
            if not (isinstance(user, User) and same_origin(self.scope)):
                raise PermissionDenied
            self.user = user
            async with ThreadSensitiveContext():  # As in lib/socket_auth.py.
                team_id = await database_sync_to_async(self.admit)()
        except PermissionDenied:
            # Accepted first, since a browser cannot tell a refused handshake from a dead server.
            await self.accept()
            await self.close(FORBIDDEN)
            return
        await self.accept()
        self._pump = asyncio.create_task(self._keep_current(team_id))

    async def disconnect(self, code: int) -> None:
        if self._pump:
            self._pump.cancel()

    async def receive(
        self, text_data: str | None = None, bytes_data: bytes | None = None, **_: Any
    ) -> None:
        """Discards a message, since pages act through forms, and closes a socket that floods."""
        if len(text_data or bytes_data or "") > MAX_MESSAGE_SIZE and not self._over_limit:
            self._over_limit = True
            await self.disconnect(TOO_BIG)
            await self.close(TOO_BIG)
        if not (self._over_limit or rate_limit.allow(self._rate_key, MAX_MESSAGES_PER_MINUTE)):
            self._over_limit = True
            await self.disconnect(TOO_MANY)
            await self.close(TOO_MANY, f"At most {MAX_MESSAGES_PER_MINUTE} messages a minute.")

    def changed(self, *_: object) -> None:
        self._stale = True
        self._woken.set()

    def if_changed(self, **parts: str) -> Update:
        news = {name: value for name, value in parts.items() if self._sent.get(name) != value}
        self._sent |= news
        return news

    async def _keep_current(self, team_id: int) -> None:
        try:
            async with listening(team_id, self.topics()):
                await self._send_updates()
        except PermissionDenied:
            await self.close(FORBIDDEN)
        except OSError:
            pass  # The browser has gone.
        except Exception:
            log.exception("A websocket failed; its page will reconnect.")
            await self.close(SERVER_ERROR)

    async def _send_updates(self) -> None:
        poll, sent_at = None, time.monotonic()
        while True:
            self._woken.clear()
            stale, self._stale = self._stale, False
            if (update := await self.read(stale)) or time.monotonic() - sent_at >= POLL_SECONDS:
                sent_at = time.monotonic()
                await self.send_json(update)
            if stale:
                if poll:
                    poll.cancel()
                poll = asyncio.get_running_loop().call_later(POLL_SECONDS, self.changed)
            await self._woken.wait()


class TaskListConsumer(PageConsumer):
    _read_at = 0.0

    def admit(self) -> int:
        self.user.page_team_id = read_number(self.query.pop(page_team.FIELD, None))
        return current_team(self.user).pk

    def topics(self) -> Mapping[str, Listener]:
        return {"list": self.changed}

    async def read(self, stale: bool) -> Update:
        await asyncio.sleep(self._read_at + LIST_PAUSE_SECONDS - time.monotonic())
        self._read_at = time.monotonic()
        html = await database_sync_to_async(self._render, thread_sensitive=False)()
        return self.if_changed(list=html)

    def _render(self) -> str:
        session = self.scope["session"]
        if not session.exists(session.session_key or ""):  # Signed out since.
            raise PermissionDenied
        team = current_team(self.user)
        return render_list(self.user, team.pk, self.query)


class TaskConsumer(PageConsumer):
    _asked: asyncio.Future[reader.Reading | None] | None = None
    _must_ask = False
    _erased = False
    _settled = 0
    """The last event sent that ends the live text before it."""

    def admit(self) -> int:
        threads = visible_threads(self.user).select_related(None)
        thread = threads.filter(**self.scope["url_route"]["kwargs"]).first()
        if thread is None:
            raise PermissionDenied
        note_reading(self.user, thread)
        after = self.query.get("after", "")
        cursor = int(after) if after.isascii() and after.isdigit() and len(after) < 10 else 0
        session = self.scope["session"].session_key or ""
        self._watcher = reader.Watcher(self.user, session, thread.pk, cursor)
        self._text = LiveText()
        self._live = None if thread.erased_at else Receiver(thread.key)
        self._team_id, self._live_topic = thread.team_id, f"{announce.LIVE}{thread.pk}"
        return thread.team_id

    def topics(self) -> Mapping[str, Listener]:
        changes = f"{announce.CHANGED}{self._watcher.thread}"
        return {changes: self.changed, self._live_topic: self._hear_live}

    def _hear_live(self, sealed: str) -> None:
        if self._live and not self._live.take(sealed):
            catch_up(self._team_id, self._live_topic)
        self._woken.set()

    async def read(self, stale: bool) -> Update:
        """Returns the next update without waiting for the database, so that live text goes on."""
        update = self._take(self._asked.result()) if self._asked and self._asked.done() else {}
        if self._erased:
            return {"erased": True}
        after, parts = (self._live.after, self._live.parts) if self._live else (0, [])
        self._must_ask |= stale or (after > self._watcher.cursor and not self._asked)
        if self._must_ask and not self._asked:
            self._must_ask, self._asked = False, reader.ask(self._watcher)
            self._asked.add_done_callback(lambda _: self._woken.set())
        if not update and (after > self._watcher.cursor or not self._sent):
            return {}  # The text on the page stays until the entries that replace it are here.
        current = self._settled <= after <= self._watcher.cursor
        return update | self._text.update(parts if current else [])

    def _take(self, reading: reader.Reading | None) -> Update:
        self._asked = None
        if reading is None:
            raise PermissionDenied
        self._erased, self._settled = reading.erased, reading.settled or self._settled
        update = self.if_changed(head=reading.head) if reading.head else {}
        if reading.cursor > self._watcher.cursor:
            self._watcher.cursor = reading.cursor
            update |= {"entries": reading.entries, "after": reading.cursor}
        if reading.more:
            self._must_ask = update["more"] = True
        return update
