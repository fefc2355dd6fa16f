"""Sandboxes that the test's own process keeps."""

from contextlib import contextmanager

from agent_worker.sandbox.protocol import Command
from webapp.workers.kept.keeper import Keeper
from webapp.workers.kept.registry import registry
from webapp.workers.services.registry import listen


@contextmanager
def keeping_sandboxes():
    """Yields a function that does one round of a worker's watch over them."""
    keeper = Keeper()

    def look():
        keeper.look()
        keeper.wait()

    listener = listen()
    registry.is_keeping = True
    try:
        yield look
    finally:
        listener.stop()
        registry.is_keeping = False
        for kept in registry.all():
            kept.abandon()


def run_in(kept, script):
    return kept.sandbox.run(Command(["bash", "-c", script], 30))


def edit(kept, user, script, *paths):
    with kept.editing(user, paths):
        assert run_in(kept, script).ok
