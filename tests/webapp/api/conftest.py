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
