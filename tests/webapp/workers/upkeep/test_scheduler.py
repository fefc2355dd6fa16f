"""A worker that runs hundreds of turns polls less often, but not for what is urgent."""

import threading
from uuid import uuid4

import pytest

from webapp.lib.periodic import Interval
from webapp.workers.process import claims
from webapp.workers.upkeep.scheduler import repeat


class OneRound(threading.Event):
    def wait(self, seconds):
        self.pause = seconds
        self.set()


@pytest.mark.parametrize(
    ("turns", "can_wait", "pause"),
    [(0, True, 2), (99, True, 2), (100, True, 4), (250, True, 6), (250, False, 2)],
)
def test_a_busy_worker_puts_off_only_the_jobs_that_can_wait(turns, can_wait, pause, monkeypatch):
    monkeypatch.setattr(claims, "running", [uuid4() for _ in range(turns)])
    until = OneRound()
    repeat(lambda: None, Interval(2, can_wait), until)
    assert until.pause == pause
