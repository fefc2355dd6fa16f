"""The Celery task, and what a Celery worker does as it starts and ends."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from uuid import UUID

from celery import bootsteps
from celery.signals import worker_init, worker_ready, worker_shutdown, worker_shutting_down
from django.conf import settings

from agent_worker.lib.tuning import tune_gc
from webapp.celery import RUN_TURN, app, own_queue, send_wake_up
from webapp.threads.live import announce
from webapp.workers import claiming, kinds, lifecycle
from webapp.workers.kept.keeper import Keeper, end_all
from webapp.workers.kept.registry import registry
from webapp.workers.process import WORKER_ID, claims
from webapp.workers.services.registry import listen
from webapp.workers.workspace.backend import check_backend

log = logging.getLogger(__name__)

app.task(name=RUN_TURN)(claiming.wake_up)


@worker_init.connect
def prepare(**_: Any) -> None:
    lifecycle.prepare()
    import_module("agent_worker.model.transport")  # Or the first turn would wait for it.
    if settings.CONFIG.redis_url:
        app.amqp.queues.select([app.conf.task_default_queue, own_queue(WORKER_ID)])
    tune_gc()


@worker_ready.connect
def check_sandbox(**_: Any) -> None:
    if failure := check_backend().failure:
        log.warning("%s", failure)


@worker_ready.connect
def load_kinds(**_: Any) -> None:
    kinds.load_all()


@worker_ready.connect
def start_upkeep(**_: Any) -> None:
    lifecycle.start_upkeep()


@worker_ready.connect
def start_keeping(**_: Any) -> None:
    """Has this process keep sandboxes between turns."""
    if settings.CONFIG.keep_sandbox_minutes:
        listen()
        registry.is_keeping = True
        threading.Thread(target=Keeper().watch, daemon=True).start()


@worker_shutting_down.connect
def hand_over(**_: Any) -> None:
    claims.drain()


@worker_shutdown.connect
def save_sandboxes(**_: Any) -> None:
    end_all()


@contextmanager
def celery_worker(*, is_server: bool) -> Iterator[None]:
    """Runs a Celery worker on threads of this process."""
    worker = app.WorkController(without_heartbeat=True)
    consumer = threading.Thread(target=worker.start, daemon=True)
    if is_server:
        load_kinds()
        start_keeping()
    consumer.start()
    try:
        with announce.waking_with(send_wake_up):
            yield
    finally:
        # Left running, it would hand a late wake-up to a pool that Python is shutting down.
        worker.consumer.blueprint.state = bootsteps.CLOSE  # type: ignore[attr-defined]
        if not settings.CONFIG.redis_url:
            send_wake_up(UUID(int=0))  # It looks at that only between messages.
        consumer.join(3)
