"""One request or websocket on a preview's host."""

from dataclasses import dataclass
from typing import Any

from webapp.lib.body_limit import Receive, Send
from webapp.previews import headers


class Refused(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


@dataclass
class Visit:
    scope: dict[str, Any]
    receive: Receive
    send: Send
    answered: bool = False
    """The response has begun, or the websocket is accepted."""

    def __post_init__(self) -> None:
        self.headers = headers.decode(self.scope["headers"])
        self.is_websocket: bool = self.scope["type"] == "websocket"
        self.query: str = self.scope["query_string"].decode("latin-1")
        path: str = self.scope["raw_path"].decode("latin-1")
        self.path = f"{path}?{self.query}" if self.query else path

    def header(self, name: str) -> str:
        return next((value for each, value in self.headers if each == name), "")

    async def begin(self, status: int, sent: headers.Headers) -> None:
        self.answered = True
        start = {"type": "http.response.start", "status": status, "headers": headers.encode(sent)}
        await self.send(start)

    async def say(self, status: int, text: str, *more: tuple[str, str]) -> None:
        """Answers in Treadle's own words, or breaks off an answer that has begun."""
        if self.is_websocket:
            await self.send({"type": "websocket.close", "code": 1001})
        elif not self.answered:
            plain = [("content-type", "text/plain; charset=utf-8")]
            await self.begin(status, [*plain, *headers.ALWAYS, *more])
            await self.send({"type": "http.response.body", "body": text.encode()})
