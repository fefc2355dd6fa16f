"""Finds the signed-in person of a websocket."""

from typing import Any

from asgiref.sync import ThreadSensitiveContext
from channels.auth import AuthMiddleware
from channels.sessions import SessionMiddlewareStack


class _Auth(AuthMiddleware):
    async def resolve_scope(self, scope: Any) -> None:
        # On a thread of its own, as a request is. Otherwise all sockets share one, and on a busy
        # server each waits for the database in turn.
        async with ThreadSensitiveContext():
            await super().resolve_scope(scope)


def with_user(inner: Any) -> Any:
    return SessionMiddlewareStack(_Auth(inner))
