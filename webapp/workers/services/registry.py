"""Names the services, and answers for them at this worker's address."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

from webapp.relay.ends import Answer, Listener, Request
from webapp.relay.stream import RelayError, Stream
from webapp.sealing import Key
from webapp.workers.kept.kept import Kept
from webapp.workers.kept.registry import registry
from webapp.workers.process import WORKER_ID
from webapp.workers.services import files, ports, terminal

SERVICES: dict[str, Callable[[Kept, Request, Stream], None]] = {
    "files": files.serve,
    "port": ports.serve_port,
    "ports": ports.serve_list,
    "terminal": terminal.serve,
}


def listen() -> Listener:
    return Listener(WORKER_ID, _find).start()


def _find(thread_id: UUID) -> tuple[Key, Answer] | None:
    kept = registry.get(thread_id)
    return (kept.thread.key, partial(_answer, kept)) if kept else None


def _answer(kept: Kept, service: str, request: Request, stream: Stream) -> None:
    if service not in SERVICES:
        raise RelayError("This task's worker runs an older Treadle, which cannot do that.")
    SERVICES[service](kept, request, stream)
