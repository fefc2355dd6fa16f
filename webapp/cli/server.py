"""`treadle up`: the pages, and by default the workers, in one process."""

import os
import signal
import socket
import threading
import time
from contextlib import nullcontext
from types import FrameType

import uvicorn
from django.conf import settings

from agent_worker.errors import TreadleError
from agent_worker.lib.tuning import tune_gc
from webapp.accounts.access import current_team
from webapp.accounts.actions import ensure_owner, first_admin_path
from webapp.cli.home import SERVER, WorkerLock, setting_up
from webapp.cli.terminal import put, tell
from webapp.lib.db.connections import release_connection
from webapp.providers.actions import import_from_environment
from webapp.providers.environment import described_provider
from webapp.providers.models import Provider
from webapp.workers.lifecycle import workers_here
from webapp.workers.process import claims
from webapp.workers.workspace.backend import check_backend


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Drains the workers at once, so that no command starts while connections close."""
        if sig == signal.SIGTERM:
            claims.drain()
        super().handle_exit(sig, frame)

    def terminate(self, *_: object) -> None:
        """Starts a graceful shutdown, which a second signal cuts short.

        It raises nothing, since Python ignores an exception if the signal lands in a finalizer.
        """
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: claims.hand_over(at_once=True))
        claims.drain()
        self.should_exit = True


def serve(host: str, port: int, *, workers: bool) -> None:
    if not workers and not settings.CONFIG.redis_url:
        raise TreadleError("--no-workers needs REDIS_URL, through which other workers are reached.")
    described_provider()  # A mistake in it is better reported here than on a page.
    with setting_up():
        import_from_environment(current_team(ensure_owner()), Provider.Source.ENVIRONMENT)
    lock = _take_lock() if workers else None
    listener = _listen(host, port)
    if workers and (failure := check_backend().failure):
        tell(failure, "yellow")
    config = uvicorn.Config(
        "webapp.asgi:application",
        lifespan="off",
        log_config=None,
        ws_max_size=2**20,  # For previews. Treadle's own sockets take less.
        ws_per_message_deflate=False,  # It costs each socket CPU and memory.
        timeout_graceful_shutdown=2,
    )
    config.load()
    tune_gc()
    settings.SITE_URL = _url(host, listener.getsockname()[1])
    if lock:
        lock.announce(settings.SITE_URL)
    server = _Server(config)
    if threading.current_thread() is threading.main_thread():
        # uvicorn raises the signal again once it has stopped; the turns still need handing over.
        signal.signal(signal.SIGTERM, server.terminate)
    _greet(settings.SITE_URL)
    release_connection()
    with workers_here(is_server=True) if workers else nullcontext():
        try:
            server.run([listener])
        except KeyboardInterrupt:
            claims.hand_over(at_once=True)


def _take_lock() -> WorkerLock:
    lock, holder, told = WorkerLock(), f"{SERVER}, process {os.getpid()}", False
    while not lock.acquire(holder):
        if lock.holder().startswith(SERVER):
            raise TreadleError(
                f"Treadle is already running on {settings.CONFIG.home} ({lock.holder()}). "
                "Stop that one, or set TREADLE_HOME to another folder."
            )
        if not told:
            tell(f"Waiting until `{lock.holder()}` has finished.")
            told = True
        time.sleep(0.2)
    return lock


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise TreadleError(
            f"Treadle cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, port: int) -> str:
    """Returns the server's URL, and adds the host names that it implies to ALLOWED_HOSTS."""
    everywhere = host in ("0.0.0.0", "::")
    name = "localhost" if everywhere else f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append("*" if everywhere and not settings.PUBLIC_URL else name)
    return settings.PUBLIC_URL or f"http://{name}:{port}"


def _greet(url: str) -> None:
    put(f"Treadle is running at {url} with its data in {settings.CONFIG.home}")
    if path := first_admin_path():
        put("\nOpen this link to create the first admin. It works once:")
        put(f"\n    {url}{path}\n", "bold")
