"""Only a few turns start at once."""

from concurrent.futures import ThreadPoolExecutor

from tests.support import eventually
from webapp.workers.pacing import Pacer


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
