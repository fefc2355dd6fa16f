"""Lists the ports of a sandbox that can be previewed, and connects to one."""

import threading
from contextlib import closing, suppress

from agent_worker.sandbox.protocol import Pipe
from webapp.relay.ends import Request
from webapp.relay.stream import CHUNK, RelayError, Stream
from webapp.workers.kept.kept import Kept

# They serve no pages, and some would take the lines of a request for commands.
DATABASES = {3306, 33060, 5432, 6379, 11211, 27017}
DEBUGGERS = {5678, 9222, 9229}
_PORT_VARIABLES = ("PGPORT", "MYSQL_PORT", "REDIS_PORT")


def serve_list(kept: Kept, request: Request, stream: Stream) -> None:
    ports = [port for port in kept.sandbox.ports() if _can_preview(kept, port)]
    if request["watching"] in ports:
        with kept.in_use():
            stream.send_json(ports)
    else:
        stream.send_json(ports)


def serve_port(kept: Kept, request: Request, stream: Stream) -> None:
    port = request["port"]
    if not _can_preview(kept, port):
        raise RelayError(f"Port {port} is a database's or a debugger's, so it has no preview.")
    with kept.in_use(), closing(kept.sandbox.dial(port)) as server:
        threading.Thread(target=_send_in, args=(stream, server), daemon=True).start()
        _copy(server, stream)
    if kept.ended.is_set():  # Or a response that was cut off could pass for a whole one.
        raise RelayError(kept.end_reason)


def _can_preview(kept: Kept, port: int) -> bool:
    of_services = [kept.launch.variables.get(name) for name in _PORT_VARIABLES]
    return port not in DATABASES | DEBUGGERS and str(port) not in of_services


def _send_in(stream: Stream, server: Pipe) -> None:
    with closing(server):
        _copy(stream, server)


def _copy(source: Pipe, sink: Pipe) -> None:
    with suppress(BrokenPipeError, RelayError):
        while data := source.recv(CHUNK):
            sink.sendall(data)
