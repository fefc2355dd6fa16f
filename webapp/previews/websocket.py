"""Passes a websocket's messages between a browser and the app."""

import asyncio
from contextlib import suppress

from websockets.client import ClientProtocol
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode, Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from webapp.lib.async_jobs import first_of
from webapp.previews import headers
from webapp.previews.forwarding import no_answer
from webapp.previews.passes import Pass
from webapp.previews.visit import Visit
from webapp.relay.stream import Stream

MAX_MESSAGE_BYTES = 16 * 2**20


async def forward_websocket(
    visit: Visit, granted: Pass, stream: Stream, *, may_write: bool
) -> None:
    socket = _Socket(visit, granted, stream)
    try:
        await socket.ask()
        await first_of(socket.pass_down(), socket.pass_up(may_write))
    except UnicodeError:
        raise no_answer(granted) from None


class _Socket:
    def __init__(self, visit: Visit, granted: Pass, stream: Stream) -> None:
        self._visit, self._granted, self._stream = visit, granted, stream
        self._app = ClientProtocol(
            parse_uri(f"ws://localhost:{granted.target.port}"),
            subprotocols=visit.scope.get("subprotocols") or None,
            max_size=MAX_MESSAGE_BYTES,
        )
        self._sending = asyncio.Lock()
        self._message = bytearray()
        self._is_text = False

    async def ask(self) -> None:
        request = self._app.connect()
        request.path = self._visit.path
        request.headers.update(headers.for_app(self._visit.headers, self._granted))
        self._app.send_request(request)
        await self._flush()

    async def pass_up(self, may_write: bool) -> None:
        while (message := await self._visit.receive())["type"] != "websocket.disconnect":
            if may_write and message["type"] == "websocket.receive" and self._is_open():
                if message.get("text") is None:
                    self._app.send_binary(message["bytes"])
                else:
                    self._app.send_text(message["text"].encode())
                await self._flush()
        if self._is_open():
            self._app.send_close(_sendable(message.get("code", 0)))
            await self._flush()

    async def pass_down(self) -> None:
        while data := await self._stream.arecv():
            self._app.receive_data(data)
            if self._app.handshake_exc:
                break
            for event in self._app.events_received():
                if isinstance(event, Frame):
                    await self._take(event)
                else:
                    await self._accept(list(event.headers.raw_items()))
            await self._flush()
            if close := self._app.close_rcvd or self._app.close_sent:
                ending = {"code": _sendable(close.code), "reason": close.reason}
                return await self._visit.send({"type": "websocket.close", **ending})
            await asyncio.sleep(0)  # An app that floods must not hold up the server's other work.
        raise no_answer(self._granted)

    async def _accept(self, answered: headers.Headers) -> None:
        cookies = [
            ("set-cookie", value) for name, value in answered if name.lower() == "set-cookie"
        ]
        sent = headers.encode(headers.for_browser(cookies, self._granted))
        self._visit.answered = True
        await self._visit.send(
            {"type": "websocket.accept", "subprotocol": self._app.subprotocol, "headers": sent}
        )

    async def _take(self, frame: Frame) -> None:
        if frame.opcode not in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
            return
        if frame.opcode is not Opcode.CONT:
            self._is_text = frame.opcode is Opcode.TEXT
        self._message += frame.data
        if frame.fin:
            whole, self._message = bytes(self._message), bytearray()
            kind, content = ("text", whole.decode()) if self._is_text else ("bytes", whole)
            await self._visit.send({"type": "websocket.send", kind: content})

    def _is_open(self) -> bool:
        return self._app.state is State.OPEN

    async def _flush(self) -> None:
        async with self._sending:
            with suppress(BrokenPipeError):  # What the app sent last is still to be read.
                await self._stream.asendall(b"".join(self._app.data_to_send()))


def _sendable(code: int) -> int:
    """Replaces the codes that only say what was missing, which no frame may carry."""
    return code if code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000 else CloseCode.NORMAL_CLOSURE
