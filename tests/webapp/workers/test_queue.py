from uuid import uuid4

import pytest

from agent_worker.scripted.replies import say
from webapp.accounts.access import current_team
from webapp.accounts.models import Team
from webapp.providers.actions import scripted_model
from webapp.repos.actions import attach_sample
from webapp.threads import actions
from webapp.threads.live import announce
from webapp.threads.models import Thread
from webapp.threads.queue import fairest
from webapp.workers.process import claims
from webapp.workers.turn.lease import Lease
from webapp.workers.upkeep.sweeper import Sweeper

RACE = """
import threading
from concurrent.futures import ThreadPoolExecutor
from django.db import connection
from webapp.cli.home import open_home

owner = open_home()
from webapp.accounts.models import Team
from webapp.threads.actions import start_sample
from webapp.threads.models import Thread
from webapp.workers.turn.lease import Lease

Team.objects.update(max_running=2)
threads = [start_sample(owner, Team.objects.get()).pk for _ in range(8)]
together = threading.Barrier(len(threads))

def claim(pk):
    connection.ensure_connection()
    together.wait()
    lease = Lease.claim(pk)
    connection.close()
    return lease is not None

with ThreadPoolExecutor(len(threads)) as pool:
    for _ in range(5):
        print(sum(pool.map(claim, threads)))
        Thread.objects.update(status="queued")
"""


def test_workers_that_claim_together_stay_within_the_cap(team_install):
    done = team_install.run("-c", RACE, program="python")
    assert done.stdout.split() == ["2"] * 5, done.stderr


def test_tasks_over_the_cap_wait_in_order_and_say_why(client, owner, start, work, monkeypatch):
    Team.objects.update(max_running=1)
    first, second, third = start(), start(), start()
    assert Lease.claim(first.pk)
    assert (work(second).status, Lease.claim(second.pk)) == ("queued", None)
    client.force_login(owner)
    assert "at most 1 at once. It is next." in client.get(second.get_absolute_url()).text
    assert "1 is queued before it" in client.get(third.get_absolute_url()).text

    woken, sweeper = [], Sweeper()
    monkeypatch.setattr(announce, "wake_worker", woken.append)
    sweeper.sweep()
    assert woken == []
    Thread.objects.filter(pk=first.pk).update(status="completed")
    sweeper.sweep()
    assert (woken, fairest(third.pk)) == ([second.pk], None)


@pytest.mark.parametrize("still_running", [True, False])
def test_a_long_queue_does_not_hold_up_another_team(outsider, start, still_running):
    first, second, third = start(), start(), start()
    team = current_team(outsider)
    theirs = [
        actions.start_thread(outsider, attach_sample(outsider, team), scripted_model(team), "Do it")
        for _ in range(2)
    ]

    def serve(woken):
        lease = Lease.claim(fairest(woken.pk))
        if not still_running:
            Thread.objects.filter(pk=lease.thread.pk).update(status="completed")
        return lease.thread

    served = [serve(each) for each in (first, second, second, third, third)]
    assert served == [first, theirs[0], second, theirs[1], third]


def test_a_repeated_wake_up_is_dropped_while_the_first_is_being_answered(start, work, model):
    model.will([say("Hello")])
    thread = start()
    with claims.answering(thread.pk):
        assert work(thread).status == "queued"
    assert work(thread).status == "completed"


def test_a_sweep_reads_only_the_head_of_the_queue_and_a_full_worker_none(
    start, settings, monkeypatch
):
    monkeypatch.setattr("webapp.threads.queue.HEAD", 2)
    monkeypatch.setattr(settings.CONFIG, "concurrency", 1)
    ids, woken, sweeper = [start().pk for _ in range(4)], [], Sweeper()
    monkeypatch.setattr(announce, "wake_worker", woken.append)
    with claims.taking_slot(uuid4()):
        sweeper.sweep()
    assert woken == []
    sweeper.sweep()
    assert woken == ids[:2]
    assert fairest(ids[3]) == ids[3]  # Its own wake-up still starts it.
    assert Lease.claim(ids[0])
    sweeper.sweep()
    assert woken == ids[:3]
