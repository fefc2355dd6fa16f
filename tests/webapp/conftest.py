"""A fixed cast: one team's owner, admin, member and viewer, and an outsider with another."""

import shutil
from unittest.mock import patch

import pytest

from tests.support.kept import keeping_sandboxes
from tests.support.model import API_KEY
from webapp.accounts.access import current_team
from webapp.accounts.models import Membership, Role, Team, User
from webapp.providers.actions import save_provider
from webapp.providers.models import Provider
from webapp.repos.actions import attach_repository
from webapp.threads import actions
from webapp.threads.models import visible_threads
from webapp.workers.claiming import run_turn


@pytest.fixture(autouse=True)
def _empty_home(settings):
    yield
    for name in ("mirrors", "workspaces", "storage"):
        shutil.rmtree(settings.CONFIG.home / name, ignore_errors=True)
        (settings.CONFIG.home / name).mkdir(exist_ok=True)


@pytest.fixture
def owner(transactional_db):
    return User.objects.create_superuser("owner@example.test")


@pytest.fixture
def team(owner):
    return current_team(owner)


def _join(name, team, role):
    user = User.objects.create_user(f"{name}@example.test")
    Membership.objects.create(team=team, user=user, role=role)
    return user


@pytest.fixture
def member(team):
    return _join("member", team, Role.MEMBER)


@pytest.fixture
def admin(team):
    """Of the team, and not of the instance."""
    return _join("admin", team, Role.ADMIN)


@pytest.fixture
def viewer(team):
    return _join("viewer", team, Role.VIEWER)


@pytest.fixture
def outsider(owner):
    return _join("outsider", Team.objects.create(name="Others"), Role.ADMIN)


@pytest.fixture
def provider(owner, team, model):
    made = Provider(team=team, base_url=model.url, api_key=API_KEY)
    save_provider(owner, made, ["test-model", "other-model"])
    made.models.update(context_window=272_000)
    return made


@pytest.fixture
def repository(owner, team, origin):
    # A dozen runs of git that only report on the repository. test_preflight.py has them.
    with patch("webapp.repos.actions.repositories.preflight", return_value=[]):
        return attach_repository(owner, team, str(origin))


@pytest.fixture
def start(owner, repository, provider):
    def start_thread(prompt="Do it", **options):
        model = provider.models.get(name="test-model")
        return actions.start_thread(owner, repository, model, prompt, **options)

    return start_thread


@pytest.fixture
def work(owner):
    """Runs the turn on this thread, and returns the thread as it then is."""

    def run(thread):
        run_turn(str(thread.pk))
        return visible_threads(owner).get(pk=thread.pk)

    return run


@pytest.fixture
def follow_up(owner, work):
    def run(thread, prompt="More", **options):
        actions.send_message(owner, thread, prompt, **options)
        return work(thread)

    return run


@pytest.fixture
def look(transactional_db):
    """Has `work` keep its sandboxes, as a server does. Call it for one round of the keeper."""
    with keeping_sandboxes() as one_round:
        yield one_round
