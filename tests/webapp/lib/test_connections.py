from concurrent.futures import Future, ThreadPoolExecutor

from django.db import DEFAULT_DB_ALIAS, connections

from tests.support import eventually
from webapp.lib.db.connections import PoolSafeLock


def test_whoever_waits_for_the_lock_gives_up_their_connection(transactional_db):
    lock, theirs = PoolSafeLock(), Future()

    def wait():
        own = connections[DEFAULT_DB_ALIAS]
        own.ensure_connection()
        theirs.set_result(own)
        with lock:
            pass

    with ThreadPoolExecutor(1) as other, lock, lock:
        waiting = other.submit(wait)
        eventually(lambda: theirs.result().connection is None)
        assert not waiting.done()
    waiting.result()
