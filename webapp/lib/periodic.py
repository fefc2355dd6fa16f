"""Background jobs. Workers find them through each app's `periodic` module or package."""

from collections.abc import Callable
from typing import NamedTuple


class Interval(NamedTuple):
    seconds: float
    can_wait: bool = False
    """A worker that runs hundreds of turns does the job less often."""


PeriodicJob = Callable[[], None]
PERIODIC_JOBS: dict[PeriodicJob, Interval] = {}


def every(seconds: float, *, can_wait: bool = False) -> Callable[[PeriodicJob], PeriodicJob]:
    def register(job: PeriodicJob) -> PeriodicJob:
        PERIODIC_JOBS[job] = Interval(seconds, can_wait)
        return job

    return register
