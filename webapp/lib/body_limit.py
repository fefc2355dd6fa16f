"""Refuses a request's body as it arrives. Django would first write all of it to disk."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

MB = 1024**2
MAX_UPLOAD_BYTES = 70 * MB  # Six images of the largest size, in Base64.
MAX_WEBHOOK_BYTES = 10 * MB
MAX_SAVED_TASK_WEBHOOK_BYTES = 1 * MB
MAX_FORM_BYTES = 5 * MB

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[dict[str, Any], Receive, Send], Awaitable[None]]


def limit_bodies(application: Application) -> Application:
    async def limited(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        limit = _limit(scope["path"], headers.get(b"content-type", b""))
        announced, received = headers.get(b"content-length", b""), 0
        if announced.isdigit() and (len(announced) > 20 or int(announced) > limit):
            return await _refuse(scope["path"], limit, send)

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
            await _refuse(scope["path"], limit, send)
            return {"type": "http.disconnect"}  # Django then drops the request, and sends nothing.

        return await application(scope, counting, send)

    return limited


def _limit(path: str, content_type: bytes) -> int:
    if path.startswith("/hooks/saved/"):
        return MAX_SAVED_TASK_WEBHOOK_BYTES
    if path.startswith("/hooks/"):
        return MAX_WEBHOOK_BYTES
    has_files = content_type.startswith(b"multipart/") and not path.startswith("/accounts/")
    return MAX_UPLOAD_BYTES if has_files or path.startswith("/api/") else MAX_FORM_BYTES


async def _refuse(path: str, limit: int, send: Send) -> None:
    text, kind = f"The request is larger than {limit // MB} MB.", b"text/plain"
    if path.startswith("/api/"):
        error = {"code": "too_large", "message": text, "fields": []}
        text, kind = json.dumps({"error": error}), b"application/json"
    # The connection stays open: a client that is still sending would miss the answer otherwise.
    headers = [(b"content-type", kind), (b"content-length", b"%d" % len(text))]
    await send({"type": "http.response.start", "status": 413, "headers": headers})
    await send({"type": "http.response.body", "body": text.encode()})
