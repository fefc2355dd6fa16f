"""The sandbox back end of this host."""

from django.conf import settings

from agent_worker.sandbox.backend import Backend
from agent_worker.sandbox.bubblewrap import BubblewrapBackend


def get_backend() -> Backend:
    home = settings.CONFIG.home
    return BubblewrapBackend(home / "workspaces", hidden=[home])
