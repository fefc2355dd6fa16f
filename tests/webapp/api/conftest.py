from urllib.parse import urlsplit

import pytest

from tests.support.api import Api
from tests.support.threads import finished
from webapp.threads.models import Thread


@pytest.fixture
def api(member):
    return Api(member)


@pytest.fixture
def settled(api):
    """Runs a task's queued turns, and returns it as the API then shows it."""

    def run(task):
        finished(Thread(pk=task["id"]))
        return api.get(f"tasks/{task['id']}")

    return run


@pytest.fixture
def root(owner):
    """Calls with the token of an instance admin, who is also the team's admin."""
    return Api(owner)


@pytest.fixture
def list_as_private(settings, monkeypatch):
    return lambda url: monkeypatch.setattr(settings.CONFIG, "private_hosts", urlsplit(url).netloc)
