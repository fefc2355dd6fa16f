"""A real Celery worker under a test's clock, which reports each look at the schedules."""

import itertools
import time

from django.utils import timezone

from tests.support.clock import Clock
from webapp.celery import app
from webapp.lib.periodic import PERIODIC_JOBS, every
from webapp.saved_tasks import periodic, starting


def work(clock_path, name):
    clock, looks, prepare = Clock(clock_path), itertools.count(1), starting.prepare
    timezone.datetime = clock.as_datetime()

    def look():
        seen = clock.path.read_text()
        periodic.fire_schedules()
        (clock.path.parent / f"{name}.looked").write_text(seen)

    def prepare_together(*arguments):
        """Waits until the other worker has found the same run due, so that they do compete."""
        number = next(looks)
        (clock.path.parent / f"{name}.due{number}").touch()
        while len(list(clock.path.parent.glob(f"*.due{number}"))) < 2:
            time.sleep(0.01)
        return prepare(*arguments)

    starting.prepare = prepare_together
    del PERIODIC_JOBS[periodic.fire_schedules]
    every(0.25)(look)
    app.worker_main(["worker", "--hostname", name])
