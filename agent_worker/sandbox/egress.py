"""The HTTP proxy through which a sandbox reaches the hosts that it is allowed."""

import re
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from agent_worker.sandbox.addresses import is_listed, is_public
from agent_worker.sandbox.protocol import Pipe

CHUNK = 65536
CONNECT_SECONDS = 15
_HOP_HEADERS = re.compile(rb"(?i)(connection|proxy-connection|proxy-authorization|host):")


class Refused(Exception):
    pass


class Egress:
    def __init__(self, private_hosts: Iterable[str] = ()) -> None:
        """`private_hosts` may lead to addresses that are not public, once they are allowed."""
        self._private_hosts = list(private_hosts)
        self._hosts: frozenset[str] = frozenset()
        self._open: dict[Pipe, tuple[str, int]] = {}

    def allow(self, hosts: frozenset[str]) -> None:
        """Connections to hosts that are no longer allowed end."""
        self._hosts = hosts
        for client, (host, port) in self._open.copy().items():
            if not is_listed(host, port, hosts):
                client.close()

    def answer(self, client: Pipe) -> None:
        with suppress(OSError):
            try:
                host, port, first, tunnelled = _read_request(client)
                self._open[client] = (host, port)
                with self._connect(host, port) as server:
                    if tunnelled:
                        client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    server.sendall(first)
                    threading.Thread(target=_upload, args=(client, server), daemon=True).start()
                    while data := server.recv(CHUNK):
                        client.sendall(data)
            except Refused as refusal:
                # In the status line too, which is all that most programs show of a refusal.
                head = f"HTTP/1.1 403 {refusal}\r\nConnection: close\r\n\r\n{refusal}\n"
                client.sendall(head.encode())
            finally:
                self._open.pop(client, None)

    def _connect(self, host: str, port: int) -> socket.socket:
        if not is_listed(host, port, self._hosts):
            raise Refused(f"The sandbox is not allowed to reach {host}:{port}")
        try:
            found = [str(a[4][0]) for a in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        except (OSError, UnicodeError):
            raise Refused(f"The name {host} does not resolve") from None
        # Judged and then dialled by address, so that the name cannot change in between.
        if not (all(map(is_public, found)) or is_listed(host, port, self._private_hosts)):
            raise Refused(f"{host} is a private address that the instance admin has not listed")
        for address in found:
            with suppress(OSError):
                server = socket.create_connection((address, port), CONNECT_SECONDS)
                server.settimeout(None)
                return server
        raise Refused(f"{host}:{port} does not answer")


def _read_request(client: Pipe) -> tuple[str, int, bytes, bool]:
    """Host, port, the first bytes for the server, and whether the client asked for a tunnel."""
    data = b""
    while b"\r\n\r\n" not in data and len(data) < CHUNK and (more := client.recv(CHUNK)):
        data += more
    head, complete, body = data.partition(b"\r\n\r\n")
    line, *headers = head.split(b"\r\n")
    try:
        method, target, version = line.decode("ascii").split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = (url.hostname or "").rstrip("."), url.port or 80
    except ValueError:
        host = ""
    if not (complete and re.fullmatch(r"[\w.:-]+", host)):
        raise Refused("This is no request for an HTTP proxy")
    if method == "CONNECT":
        return host, port, body, True
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    # One request a connection, since the next could be for another host.
    start = (
        f"{method} {path} {version}\r\nHost: {url.netloc.rpartition('@')[2]}\r\nConnection: close"
    )
    kept = [header for header in headers if not _HOP_HEADERS.match(header)]
    return host, port, b"\r\n".join([start.encode(), *kept, b"", body]), False


def _upload(client: Pipe, server: socket.socket) -> None:
    with suppress(OSError):
        while data := client.recv(CHUNK):
            server.sendall(data)
        server.shutdown(socket.SHUT_RDWR)
