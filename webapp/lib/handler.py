"""Django's ASGI handler, made to run a request's middleware and its view in one go on a thread.

Django's own goes to that thread and back for each hook of each middleware, which takes longer
than a small view. This sets its private `_middleware_chain`. Check that on an upgrade.
"""

from typing import Any

from django.core.handlers.asgi import ASGIHandler


class Handler(ASGIHandler):
    _middleware_chain: Any

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)
        # The first middleware is asynchronous, so Django has wrapped it in `async_to_sync`.
        self._middleware_chain = self._middleware_chain.awaitable
