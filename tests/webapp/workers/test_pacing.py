"""Only a few turns start at once, and a crowd of sandboxes gives way to its worker."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_worker.scripted.replies import say
from tests.support import eventually
from webapp.threads.live import announce
from webapp.threads.models import Thread
from webapp.workers.pacing import Pacer
from webapp.workers.turn.lease import Lease
from webapp.workers.upkeep.sweeper import Sweeper, release_abandoned


def test_one_waits_until_another_has_finished_left_or_taken_too_long():
    def enter(pacer):
        with pacer.place():
            pass

    patient, hasty = Pacer(1, seconds=600), Pacer(1, seconds=0.01)
    with ThreadPoolExecutor(1) as other:
        with patient.place():
            waiting = other.submit(enter, patient)
            eventually(lambda: patient.has_line)
            assert not waiting.done()
            patient.finish()
            waiting.result(30)
        enter(patient)
        assert not patient.has_line

        with hasty.place():
            other.submit(enter, hasty).result(30)


def test_a_lost_workers_turn_is_woken_and_taken_over_while_new_ones_stand_in_line(
    model, start, work, monkeypatch
):
    lost, _new = start(), start()
    Lease.claim(lost.pk)
    release_abandoned(Thread.objects.all())
    woken = []
    monkeypatch.setattr(announce, "wake_worker", woken.append)
    monkeypatch.setattr(Pacer, "has_line", True)
    monkeypatch.setattr("webapp.workers.pacing.starts.place", None)
    Sweeper().sweep()
    assert woken == [lost.pk]
    model.will([say("Done.")])
    assert work(lost).status == "completed"


@pytest.mark.parametrize(("slots", "weight"), [(16, 100), (100, 100), (101, 2)])
def test_only_a_worker_with_very_many_slots_puts_its_sandboxes_last(slots, weight, settings):
    assert settings.CONFIG.model_copy(update={"concurrency": slots}).limits().cpu_weight == weight
