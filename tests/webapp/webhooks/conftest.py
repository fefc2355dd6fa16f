import pytest

from tests.support.receivers import Receiver
from webapp.webhooks.actions import add_webhook
from webapp.webhooks.schemas import NewWebhook


@pytest.fixture
def receiver(settings, monkeypatch):
    with Receiver() as server:
        monkeypatch.setattr(settings.CONFIG, "private_hosts", server.host)
        yield server


@pytest.fixture
def webhook(owner, team, receiver):
    return add_webhook(owner, team, NewWebhook(url=receiver.url, name="Dashboard"))
