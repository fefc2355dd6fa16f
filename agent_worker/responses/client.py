"""Sends requests, retries what is worth retrying, and gives way to a stop at any moment."""

import random
import socket
import ssl
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from typing import Any, Protocol, Self
from weakref import WeakSet

import httpx
from httpx_sse import EventSource
from pydantic import ValidationError

from agent_worker.events import Live
from agent_worker.responses import errors
from agent_worker.responses.errors import ProviderError, Transient, Unreachable
from agent_worker.responses.stream import Reply, Response, Show, finish, parse, read_stream
from agent_worker.stop import POLL_SECONDS, Stop

CONNECT_SECONDS = 10
IDLE_SECONDS = 300
LONGEST_WAIT_SECONDS = 300
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class ModelClient(Protocol):
    def respond(self, request: bytes, show: Show) -> Reply: ...


@cache
def _tls() -> ssl.SSLContext:
    """Shared, because loading the certificates takes longer than a step does."""
    return httpx.create_ssl_context()


class ResponsesClient:
    def __init__(
        self,
        base_url: str,
        api_key: str,
        stop: Stop,
        *,
        retry: bool = True,
        first_delay: float = 0.2,
        idle_seconds: float = IDLE_SECONDS,
    ) -> None:
        base = httpx.URL(base_url)
        self._url = base.copy_with(path=base.path.rstrip("/") + "/responses")
        self._stop = stop
        self._retry = retry
        self._first_delay = first_delay
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._closed = False
        headers = {"Content-Type": "application/json", "Accept": "text/event-stream"}
        self._http = httpx.Client(
            headers=headers | ({"Authorization": f"Bearer {api_key}"} if api_key else {}),
            timeout=httpx.Timeout(idle_seconds, connect=CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None),
            verify=_tls(),
            trust_env=base.host not in LOOPBACK,  # A company's proxy cannot reach this machine.
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        # Only a shutdown wakes a blocked read, and tells the provider to stop generating.
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._http.close()

    def respond(self, request: bytes, show: Show) -> Reply:
        """A whole reply. Nothing of a broken one is kept, so asking again is always safe."""
        failures = 0
        while True:
            try:
                return self._attempt(request, show)
            except Transient as error:
                if not self._retry or failures >= error.retries:
                    raise
                backoff = self._first_delay * error.slowness * 2**failures
                delay = error.wait if error.wait > 0 else backoff * random.uniform(0.9, 1.1)
                delay = min(delay, LONGEST_WAIT_SECONDS)
                failures += 1
                plan = f"Trying again in {delay:.0f} s ({failures} of {error.retries})."
                show([Live("waiting", f"{error.cause} {plan}")])
                self._stop.sleep(delay)
                show([])

    def _attempt(self, request: bytes, show: Show) -> Reply:
        # On a thread of its own, since neither a name look-up nor a connect can be interrupted.
        reply: Future[Reply] = Future()
        threading.Thread(target=self._settle, args=(request, show, reply), daemon=True).start()
        while not wait([reply], POLL_SECONDS).done:
            self._stop.check()
        return reply.result()

    def _settle(self, request: bytes, show: Show, reply: Future[Reply]) -> None:
        began = time.monotonic()
        try:
            with self._http.stream(
                "POST", self._url, content=request, extensions={"trace": self._track}
            ) as response:
                kind = response.headers.setdefault("content-type", "text/event-stream")
                streams = response.is_success and "text/event-stream" in kind
                events = (e.data for e in EventSource(response).iter_sse()) if streams else None
                result = read_stream(events, show) if events else _read_whole(response)
                result.seconds = time.monotonic() - began
                reply.set_result(result)
                for _ in events or ():  # Read to the end, or the connection cannot be used again.
                    pass
        except Exception as error:
            if not reply.done():
                reply.set_exception(self._explain(error))

    def _track(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            if self._closed:
                raise httpx.ConnectError("The client was closed.")
            self._sockets.add(info["return_value"].get_extra_info("socket"))

    def _explain(self, error: Exception) -> Exception:
        host = self._url.netloc.decode()
        if "CERTIFICATE_VERIFY_FAILED" in str(error) and isinstance(error, httpx.ConnectError):
            return ProviderError(
                f"The certificate of {host} is not trusted ({error}). "
                "Point SSL_CERT_FILE at your company's CA bundle and restart Treadle."
            )
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return Unreachable(
                f"The provider at {host} cannot be reached ({error}).",
                "Check the base URL and that the server is running, then retry.",
            )
        if isinstance(error, httpx.TimeoutException):
            return Transient(f"The provider sent nothing for {self._http.timeout.read:g} s.")
        if isinstance(error, httpx.RequestError):
            return Transient(f"The connection to the provider broke ({error}).")
        if isinstance(error, ValidationError):
            return Transient("The provider sent a malformed event.")
        return error


def _read_whole(response: httpx.Response) -> Reply:
    """An error, or the reply of a server that does not stream."""
    body = parse(response.read())
    if response.is_success:
        if body is None or not (body.get("error") or "output" in body):
            raise errors.not_an_endpoint(f"it answered with {response.headers['content-type']}")
        return finish(Response.model_validate(body), "completed")
    if body is None:
        error: object = "" if response.text.lstrip().startswith("<") else response.text
    else:
        error = body.get("error") or body.get("detail") or body
    raise errors.classify(response.status_code, error, response.headers)
