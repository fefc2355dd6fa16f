"""The Celery application: `celery -A webapp worker` finds it here."""

import os
from uuid import UUID

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "webapp.settings")
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

RUN_TURN = "treadle.run_turn"
WAKE_UP_LIFE_SECONDS = 10

app = Celery("treadle")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.add_defaults(
    lambda: {
        # Wake-ups are acknowledged at once, so there is nothing to hold back after a reconnect.
        "worker_enable_prefetch_count_reduction": False,
        # Redis answers with an error while it loads its data, or after a failover.
        "broker_channel_error_retry": True,
    }
)
app.set_default()  # Or a worker on another thread would take tasks and never run them.


def own_queue(worker: str) -> str:
    """Names the queue that only one worker reads, for the turns of the sandboxes that it keeps."""
    return f"worker.{worker}"


def send_wake_up(thread_id: UUID, worker: str = "") -> None:
    queue = own_queue(worker) if worker else None
    app.send_task(RUN_TURN, [str(thread_id)], expires=WAKE_UP_LIFE_SECONDS, queue=queue)
