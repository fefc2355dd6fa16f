"""Lets a browser into one preview for as long as its session may see the task.

Treadle's own page gives a ticket, which the preview's host swaps once for a cookie. Both are sealed
and name one task and port, so neither is of any use elsewhere.
"""

import base64
import json
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.core.cache import cache
from django.http import HttpRequest

from webapp.accounts.access import has_role
from webapp.accounts.models import Role, User
from webapp.previews.addresses import Target, origin_of
from webapp.sealing import WrongKey, instance_key
from webapp.threads.models import Thread, visible_threads
from webapp.threads.sandboxes import owner_of

ENTRANCE = "/.treadle/enter"
COOKIE = "__Host-treadle_preview"
"""With that prefix, no other host can set it."""
TICKET_SECONDS = 60


@dataclass(frozen=True)
class Pass:
    target: Target
    session: str
    site: str
    """Treadle's origin, which alone may show the preview in a frame."""
    in_pane: bool

    @property
    def origin(self) -> str:
        return origin_of(self.target, self.site)


@dataclass(frozen=True)
class Access:
    thread: Thread
    may_write: bool
    owner: str | None


def entrance_url(granted: Pass, path: str) -> str:
    once = {"id": secrets.token_hex(16), "until": time.time() + TICKET_SECONDS, "path": path}
    return f"{granted.origin}{ENTRANCE}?{_seal('ticket', granted, once)}"


def redeem(ticket: str, target: Target) -> tuple[Pass, str] | None:
    """Returns the pass and the path to go to, the first time that a fresh ticket is shown."""
    if opened := _open("ticket", ticket, target):
        granted, once = opened
        if time.time() < once["until"] and cache.add(
            f"preview:{once['id']}", 1, 2 * TICKET_SECONDS
        ):
            return granted, once["path"]
    return None


def cookie_of(granted: Pass) -> str:
    return _seal("cookie", granted, {})


def read_cookie(value: str, target: Target) -> Pass | None:
    opened = _open("cookie", value, target)
    return opened[0] if opened else None


def access_of(granted: Pass) -> Access | None:
    """Returns None once the person has signed out or lost the task, or it is erased."""
    request = HttpRequest()
    request.session = SessionStore(granted.session)
    user = get_user(request)
    if not isinstance(user, User):
        return None
    threads = visible_threads(user).select_related(None).select_related("team")
    thread = threads.filter(pk=granted.target.thread_id, erased_at=None).first()
    if thread is None:
        return None
    return Access(thread, has_role(user, thread.team, Role.MEMBER), owner_of(thread))


def _purpose(kind: str, target: Target) -> str:
    return f"preview {kind} {target.thread_id} {target.port}"


def _seal(kind: str, granted: Pass, more: dict[str, Any]) -> str:
    fields = [_purpose(kind, granted.target), granted.session, granted.site, granted.in_pane, more]
    return base64.urlsafe_b64encode(instance_key().seal(json.dumps(fields))).decode().rstrip("=")


def _open(kind: str, text: str, target: Target) -> tuple[Pass, dict[str, Any]] | None:
    with suppress(ValueError, TypeError, WrongKey):
        plain = instance_key().open(base64.urlsafe_b64decode(f"{text}=="))
        purpose, session, site, in_pane, more = json.loads(plain)
        if purpose == _purpose(kind, target):
            return Pass(target, session, site, in_pane), more
    return None
