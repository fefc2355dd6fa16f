"""The HTTP proxy between untrusted code and the network."""

import re
import socket
import socketserver
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies

from agent_worker.errors import TreadleError
from agent_worker.lib.network import basic_login, bypasses_proxy
from agent_worker.sandbox.addresses import ANY_HOST, is_listed, may_reach
from agent_worker.sandbox.protocol import Pipe

CHUNK = 65536
CONNECT_SECONDS = 15
MAX_RECORDED = 200
MAX_EXPLAINED = 5
_HOP_HEADERS = re.compile(rb"(?i)(connection|proxy-connection|proxy-authorization|host):")


class Refused(TreadleError):
    pass


class Request(NamedTuple):
    method: str
    host: str
    port: int
    path: str
    rest: bytes
    """What follows the request line; for CONNECT, what follows the headers."""

    @property
    def rule(self) -> str:
        """Returns the rule that would allow this request."""
        return self.host if self.port in (80, 443) else f"{self.host}:{self.port}"


class Egress:
    def __init__(
        self,
        private_hosts: Iterable[str] = (),
        on_new: Callable[[str, bool, str], None] | None = None,
    ) -> None:
        """Creates a proxy that allows no host yet.

        `private_hosts` may resolve to private addresses, once they are allowed. `on_new` is called
        the first time that a host is allowed or blocked. It gets a reason if the host was blocked
        by something other than the list.
        """
        self._private_hosts = list(private_hosts)
        self._on_new = on_new
        self._hosts: frozenset[str] = frozenset()
        self._open: dict[Pipe, Request] = {}
        self._seen: dict[tuple[str, bool, str], Request] = {}
        self._refusals: deque[tuple[float, str]] = deque(maxlen=MAX_RECORDED)

    @property
    def contacted(self) -> list[str]:
        return sorted(rule for rule, allowed, _ in self._seen.copy() if allowed)

    def forget_seen(self) -> None:
        self._seen = {}

    def blocked_since(self, moment: float) -> tuple[str, ...]:
        """Returns a sentence on each of the first hosts refused since a `time.monotonic()`."""
        sentences = dict.fromkeys(text for at, text in self._refusals.copy() if at >= moment)
        return tuple(sentences)[:MAX_EXPLAINED]

    def allow(self, hosts: frozenset[str]) -> None:
        """Sets the allowed hosts, and closes connections to any other."""
        self._hosts = hosts
        for client, request in self._open.copy().items():
            if not is_listed(request.host, request.port, hosts):
                client.close()

    def answer(self, client: Pipe) -> None:
        with suppress(OSError):
            try:
                self._open[client] = request = _read_request(client)
                with self._connect(request, client) as server:
                    threading.Thread(target=_upload, args=(client, server), daemon=True).start()
                    while data := server.recv(CHUNK):
                        client.sendall(data)
            except Refused as refusal:
                # In the status line too, which is all that most programs show of a refusal.
                head = f"HTTP/1.1 403 {refusal}\r\nConnection: close\r\n\r\n{refusal}\n"
                client.sendall(head.encode())
            finally:
                self._open.pop(client, None)

    def _connect(self, request: Request, client: Pipe) -> socket.socket:
        method, host, port, path, rest = request
        if not is_listed(host, port, self._hosts):
            self._record(request, allowed=False)
            raise Refused(f"The sandbox is not allowed to reach {host}:{port}")
        upstream = _upstream(request)
        try:
            found = checked_addresses(
                host, port, self._private_hosts, may_be_unknown=bool(upstream)
            )
        except Refused as refusal:
            self._record(request, allowed=False, reason=str(refusal))
            raise
        self._record(request, allowed=True)
        if upstream:
            server = _dial([upstream.hostname or ""], upstream.port or 80, "The company's proxy")
            server.sendall(_for_upstream(request, upstream))
            return server  # Its own answer to CONNECT passes through.
        # By address, so that the name cannot change between the check and the connection.
        server = _dial(found, port, f"{host}:{port}")
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        server.sendall(
            rest if method == "CONNECT" else f"{method} {path} HTTP/1.1\r\n".encode() + rest
        )
        return server

    def _record(self, request: Request, *, allowed: bool, reason: str = "") -> None:
        if not allowed:
            why = reason or "It is not an allowed host"
            sentence = f"The sandbox's proxy blocked {request.rule}. {why}."
            self._refusals.append((time.monotonic(), sentence))
        key = (request.rule, allowed, reason)
        new = len(self._seen) < MAX_RECORDED and self._seen.setdefault(key, request) is request
        if new and self._on_new:
            self._on_new(*key)


def checked_addresses(
    host: str, port: int, private_hosts: Iterable[str], *, may_be_unknown: bool = False
) -> list[str]:
    """Resolves a host. Raises Refused if an address is private and the host is not listed."""
    try:
        found = [str(a[4][0]) for a in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        if may_be_unknown:  # Behind a company's proxy, often only that can resolve outside names.
            return []
        raise Refused(f"The name {host} does not resolve") from None
    if not may_reach(host, port, found, private_hosts):
        raise Refused(
            f"{host} is a private address. An instance admin can list {_place(host, port)} in "
            "TREADLE_PRIVATE_HOSTS"
        )
    return found


@cache
def guard_proxy(private_hosts: tuple[str, ...]) -> str:
    """Starts a proxy on loopback that reaches only public addresses, and returns its URL.

    The worker's own calls go through it where someone other than an instance admin typed the
    address, which covers their redirects too.
    """
    egress = Egress(private_hosts)
    egress.allow(frozenset([ANY_HOST]))

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            egress.answer(self.request)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_address[1]}"


def _read_request(client: Pipe) -> Request:
    data = b""
    while b"\r\n\r\n" not in data and len(data) < CHUNK and (more := client.recv(CHUNK)):
        data += more
    head, complete, body = data.partition(b"\r\n\r\n")
    line, *headers = head.split(b"\r\n")
    try:
        method, target, _ = line.decode("ascii").split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = (url.hostname or "").rstrip("."), url.port or 80
    except ValueError:
        host = ""
    if not (complete and re.fullmatch(r"[\w.:-]{1,253}", host) and re.fullmatch(rb"[ -~]+", line)):
        raise Refused("This is not a request for an HTTP proxy")
    if method == "CONNECT":
        return Request(method, host, port, "", body)
    # One request a connection, since the next could be for another host.
    ours = f"Host: {url.netloc.rpartition('@')[2]}\r\nConnection: close".encode()
    kept = [header for header in headers if not _HOP_HEADERS.match(header)]
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    return Request(method, host, port, path, b"\r\n".join([ours, *kept, b"", body]))


def _upstream(request: Request) -> SplitResult | None:
    """Returns the company's proxy, from the worker's HTTP_PROXY, HTTPS_PROXY and NO_PROXY."""
    proxies = getproxies()
    url = proxies.get("https" if request.method == "CONNECT" else "http")
    if not url or bypasses_proxy(request.host, request.port, proxies.get("no", "")):
        return None
    return urlsplit(url if "://" in url else f"http://{url}")


def _place(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _for_upstream(request: Request, upstream: SplitResult) -> bytes:
    method, host, port, path, rest = request
    place = _place(host, port)
    head = f"{method} {f'http://{place}{path}' if path else place} HTTP/1.1\r\n"
    if upstream.username:
        login = basic_login(unquote(upstream.username), unquote(upstream.password or ""))
        head += f"Proxy-Authorization: {login}\r\n"
    return (head if path else f"{head}Host: {place}\r\n\r\n").encode() + rest


def _dial(addresses: list[str], port: int, name: str) -> socket.socket:
    for address in addresses:
        with suppress(OSError):
            server = socket.create_connection((address, port), CONNECT_SECONDS)
            server.settimeout(None)
            return server
    raise Refused(f"{name} does not answer")


def _upload(client: Pipe, server: socket.socket) -> None:
    with suppress(OSError):
        while data := client.recv(CHUNK):
            server.sendall(data)
        server.shutdown(socket.SHUT_RDWR)
