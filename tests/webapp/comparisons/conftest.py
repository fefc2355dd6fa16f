import pytest

from tests.support import races
from tests.support.git import make_repository
from tests.support.threads import finished
from webapp.comparisons.actions import read_comparison
from webapp.comparisons.periodic import compare_attempts
from webapp.environments.models import Environment
from webapp.threads import actions
from webapp.threads.models import Thread, find_thread


@pytest.fixture
def origin(tmp_path):
    return make_repository(tmp_path / "remotes" / "shop", races.FILES)


@pytest.fixture
def race(owner, repository, provider, model):
    """Runs an attempt for each model to its end, and returns the attempts."""

    def run(*names, checks=races.UNITTEST, **options):
        Environment.objects.update_or_create(
            repository=repository, defaults={"checks": checks, "check_rounds": 0}
        )
        first, *rivals = races.priced_models(provider, model, *names)
        thread = actions.start_thread(owner, repository, first, "Fix it", rivals=rivals, **options)
        return [finished(each) for each in thread.race.attempts.order_by("attempt")]

    return run


@pytest.fixture
def shown(owner):
    return lambda thread: read_comparison(owner, find_thread(owner, thread.pk))


@pytest.fixture
def compare():
    """Does what the workers do once the attempts have ended."""

    def run():
        compare_attempts()
        for thread in Thread.objects.filter(kind="comparison"):
            finished(thread)
        compare_attempts()

    return run
