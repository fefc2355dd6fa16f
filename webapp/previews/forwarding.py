"""Passes one HTTP request to the app, and streams its response back."""

import asyncio
from contextlib import suppress

import h11

from webapp.lib.async_jobs import first_of
from webapp.previews import headers
from webapp.previews.passes import Pass
from webapp.previews.visit import Refused, Visit
from webapp.relay.stream import RelayError, Stream


def no_answer(granted: Pass) -> Refused:
    return Refused(
        502,
        f"Nothing answered in HTTP on port {granted.target.port} of the sandbox. "
        "The server may have stopped, or may still be starting.",
    )


async def forward_request(visit: Visit, granted: Pass, stream: Stream) -> None:
    client = h11.Connection(h11.CLIENT)
    sent = [("host", f"localhost:{granted.target.port}"), ("connection", "close")]
    sent += headers.for_app(visit.headers, granted)
    if visit.header("transfer-encoding"):
        sent = [each for each in sent if each[0] != "content-length"]
        sent.append(("transfer-encoding", "chunked"))
    try:
        method, path = visit.scope["method"], visit.path.encode("latin-1")
        head = client.send(h11.Request(method=method, target=path, headers=headers.encode(sent)))
        await first_of(
            _download(visit, granted, client, stream), _upload(visit, head, client, stream)
        )
    except h11.ProtocolError:
        raise no_answer(granted) from None


async def _upload(visit: Visit, head: bytes, client: h11.Connection, stream: Stream) -> None:
    """Sends the request as it comes, and returns when the browser has gone."""
    with suppress(BrokenPipeError, RelayError):  # The app may answer without reading it all.
        await stream.asendall(head)
        while (message := await visit.receive())["type"] == "http.request":
            if body := message.get("body"):
                await stream.asendall(client.send(h11.Data(body)))
            if not message.get("more_body"):
                await stream.asendall(client.send(h11.EndOfMessage()))
                break
    while (await visit.receive())["type"] != "http.disconnect":
        pass


async def _download(visit: Visit, granted: Pass, client: h11.Connection, stream: Stream) -> None:
    while True:
        event = client.next_event()
        if event is h11.NEED_DATA:
            client.receive_data(await stream.arecv())
        elif isinstance(event, h11.Response) and event.status_code < 600:
            sent = headers.for_browser(headers.decode(event.headers), granted)
            await visit.begin(event.status_code, sent)
        elif isinstance(event, h11.Data):
            body = bytes(event.data)
            await visit.send({"type": "http.response.body", "body": body, "more_body": True})
        elif isinstance(event, h11.EndOfMessage):
            return await visit.send({"type": "http.response.body"})
        elif not isinstance(event, h11.InformationalResponse):
            raise no_answer(granted)
        await asyncio.sleep(0)  # An app that floods must not hold up the server's other work.
