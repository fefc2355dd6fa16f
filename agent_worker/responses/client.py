"""Sends requests, retries what is worth retrying, and gives way to a stop at any moment."""

import math
import random
import socket
import ssl
import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import cache
from typing import Any, Protocol, Self
from urllib.request import getproxies, proxy_bypass
from weakref import WeakSet

import httpx
from pydantic import ValidationError

from agent_worker.events import Live
from agent_worker.responses import bounded, errors
from agent_worker.responses.endpoint import Endpoint
from agent_worker.responses.errors import Busy, ProviderError, Transient, Unreachable
from agent_worker.responses.stream import Reply, Response, Show, finish, parse, read_stream
from agent_worker.stop import Stop

CONNECT_SECONDS = 10
IDLE_SECONDS = 300
LONGEST_WAIT_SECONDS = 300
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "text/event-stream",
    "User-Agent": "treadle",
}


class ModelClient(Protocol):
    def respond(self, request: bytes, show: Show) -> Reply: ...

    def compact(self, request: bytes, show: Show) -> Reply: ...


class Gate:
    """Holds requests back while a provider is busy. Workers use one that they all share."""

    _until = 0.0

    def closed_for(self) -> float:
        return self._until - time.monotonic()

    def close_for(self, seconds: float) -> None:
        self._until = time.monotonic() + seconds


@cache
def tls_context() -> ssl.SSLContext:
    """Shared, because loading the certificates takes longer than a step does."""
    return httpx.create_ssl_context()


def _company_proxy(url: httpx.URL) -> str | None:
    """From the environment. It cannot reach this machine."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.host in LOOPBACK or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class ResponsesClient:
    def __init__(
        self,
        endpoint: Endpoint,
        stop: Stop,
        gate: Gate | None = None,
        *,
        retry: bool = True,
        first_delay: float = 0.2,
        idle_seconds: float = IDLE_SECONDS,
    ) -> None:
        self._endpoint = endpoint
        self._url = endpoint.url("responses")
        self._gate = gate or Gate()
        self._stop = stop
        self._retry = retry
        self._first_delay = first_delay
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._closed = False
        self._idle_seconds = idle_seconds
        timeout = httpx.Timeout(idle_seconds, connect=CONNECT_SECONDS)
        self._extensions = {"trace": self._track, "timeout": timeout.as_dict()}
        # Not a Client, whose cookies and redirects are of no use here and cost a step a tenth.
        self._http = httpx.HTTPTransport(
            verify=tls_context(),
            limits=httpx.Limits(max_connections=None),
            proxy=endpoint.proxy or _company_proxy(self._url),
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
        return self._post(self._url, request, show, Transient.retries)

    def compact(self, request: bytes, show: Show) -> Reply:
        """Gives up soon, since a summary can take its place."""
        return self._post(self._endpoint.url("responses/compact"), request, show, 1)

    def _post(self, url: httpx.URL, request: bytes, show: Show, retries: int) -> Reply:
        failures = refusals = 0
        while True:
            self._pass_gate(show)
            try:
                return self._attempt(url, request, show)
            except Transient as error:
                limit = min(retries, error.retries)
                if not self._retry or (failures >= limit and not isinstance(error, Busy)):
                    raise
                if isinstance(error, Busy):
                    self._gate.close_for(self._delay(error, min(refusals + 3, 8)))
                    refusals += 1
                    continue
                delay = self._delay(error, failures)
                failures += 1
                plan = f"Trying again in {delay:.0f} s ({failures} of {limit})."
                show([Live("waiting", f"{error.cause} {plan}")])
                self._stop.sleep(delay)
                show([])

    def _delay(self, error: Transient, doublings: int) -> float:
        backoff = self._first_delay * 2.0**doublings * random.uniform(0.9, 1.1)
        return min(error.wait if error.wait > 0 else backoff, LONGEST_WAIT_SECONDS)

    def _pass_gate(self, show: Show) -> None:
        waited = False
        while (left := self._gate.closed_for()) > 0:
            text = f"The provider is busy or is limiting the rate. Going on in {math.ceil(left)} s."
            show([Live("waiting", text)])
            # Spread out, or all who waited would be refused together again.
            self._stop.sleep(min(left, 1) + random.uniform(0, self._first_delay))
            waited = True
        if waited:
            show([])

    def _attempt(self, url: httpx.URL, request: bytes, show: Show) -> Reply:
        # On a thread of its own, since neither a name look-up nor a connect can be interrupted.
        reply: Future[Reply] = Future()
        threading.Thread(target=self._settle, args=(url, request, show, reply), daemon=True).start()
        return self._stop.wait_for(reply)

    def _settle(self, url: httpx.URL, request: bytes, show: Show, reply: Future[Reply]) -> None:
        began = time.monotonic()
        try:
            headers = httpx.Headers(_HEADERS)
            headers.update(self._endpoint.request_headers())
            asked = httpx.Request(
                "POST", url, content=request, headers=headers, extensions=self._extensions
            )
            with closing(self._http.handle_request(asked)) as response:
                kind = response.headers.setdefault("content-type", "text/event-stream")
                streams = response.is_success and "text/event-stream" in kind
                events = bounded.events(response) if streams else None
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
            return Transient(f"The provider sent nothing for {self._idle_seconds:g} s.")
        if isinstance(error, httpx.RequestError):
            return Transient(f"The connection to the provider broke ({error}).")
        if isinstance(error, ValidationError):
            return Transient("The provider sent a malformed event.")
        return error


def _read_whole(response: httpx.Response) -> Reply:
    """An error, or the reply of a server that does not stream."""
    data = bounded.body(response)
    body, text = parse(data), data.decode(errors="replace")
    if response.is_success:
        if body is None or not (body.get("error") or "output" in body):
            raise errors.not_an_endpoint(f"it answered with {response.headers['content-type']}")
        return finish(Response.model_validate(body), "completed")
    if body is None:
        error: object = "" if text.lstrip().startswith("<") else text
    else:
        error = body.get("error") or body.get("detail") or body
    raise errors.classify(response.status_code, error, response.headers)
