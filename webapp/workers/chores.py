"""What every worker process does now and then. Each job is safe to do twice, or side by side."""

import logging
import threading
from collections.abc import Callable

from django.db import connection
from django.utils.module_loading import autodiscover_modules

from webapp.chores import CHORES
from webapp.database import release_connection

log = logging.getLogger(__name__)


def start_chores(until: threading.Event) -> None:
    autodiscover_modules("chores")
    for job, seconds in CHORES.items():
        threading.Thread(target=repeat, args=(job, seconds, until), daemon=True).start()


def repeat(job: Callable[[], None], seconds: float, until: threading.Event) -> None:
    while not until.is_set():
        try:
            job()
        except Exception:
            log.exception("%s failed.", job.__qualname__)
        release_connection()
        until.wait(seconds)
    connection.close()
