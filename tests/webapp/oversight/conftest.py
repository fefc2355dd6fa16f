import pytest
from django.db import transaction

from agent_worker.rules import Rules
from webapp.accounts.models import User
from webapp.oversight.scanning import scan_due
from webapp.providers.models import Provider
from webapp.threads import record
from webapp.threads.models import Status, Thread


@pytest.fixture
def owner(db):
    """Rolled back, which is quicker. A test that must commit asks for `transactional_db`."""
    return User.objects.create_superuser("owner@example.test")


@pytest.fixture
def admin(client, owner):
    client.force_login(owner)
    return client


@pytest.fixture
def add():
    def add_and_scan(thread, *events):
        with transaction.atomic():
            record.add_events(record.lock(thread), events)
        scan_due()
        return Thread.objects.get(pk=thread.pk)

    return add_and_scan


@pytest.fixture
def recorded(owner, team, add):
    """Makes a finished thread with these events, for tests that need no agent."""

    def make(*events, title="A task", team=team, **fields):
        provider, _ = Provider.objects.get_or_create(team=team, base_url="http://127.0.0.1/v1")
        usual = {
            "repository": team.repositories.get_or_create(name="shop", url="/shop")[0],
            "model": provider.models.get_or_create(name="small")[0],
            "created_by": owner,
            "status": Status.COMPLETED,
        }
        thread = Thread(team=team, **usual | fields)
        thread.sealed_title, thread.rules = thread.key.seal(title), Rules()
        thread.save()
        return add(thread, *events)

    return make
