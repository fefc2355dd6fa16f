"""What every worker process does now and then. Each job is safe to do twice, or side by side."""

import logging
import threading
from collections.abc import Callable

from django.db import connection
from django.utils.module_loading import autodiscover_modules

from webapp.lib import disk
from webapp.lib.db.connections import is_outage, release_connection
from webapp.lib.periodic import PERIODIC_JOBS, Interval
from webapp.workers.process import claims

log = logging.getLogger(__name__)


def start_periodic_jobs(until: threading.Event, delay: float = 0) -> None:
    if delay:
        timer = threading.Timer(delay, start_periodic_jobs, [until])
        timer.daemon = True
        timer.start()
    elif not until.is_set():
        autodiscover_modules("periodic")
        for job, interval in PERIODIC_JOBS.items():
            threading.Thread(target=repeat, args=(job, interval, until), daemon=True).start()


def repeat(job: Callable[[], None], interval: Interval, until: threading.Event) -> None:
    while not until.is_set():
        try:
            job()
        except Exception as error:
            if is_outage(error):
                log.warning("%s waits for the database.", job.__qualname__)
            else:
                log.exception("%s failed.", job.__qualname__)
            if disk.as_full_disk(error):
                disk.spend_reserve_if_full()
        release_connection()
        until.wait(interval.seconds * (claims.poll_factor if interval.can_wait else 1))
    connection.close()
