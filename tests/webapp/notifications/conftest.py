import pytest

from tests.support.receivers import send_now
from tests.support.smtp import Smtp
from webapp.notifications import sending
from webapp.notifications.models import Notification


@pytest.fixture
def smtp(settings, monkeypatch):
    with Smtp() as server:
        monkeypatch.setattr(settings.CONFIG, "smtp_url", server.url)
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
        yield server


@pytest.fixture
def mailed(smtp):
    """Sends what is queued, and returns the subjects of the new mails."""

    def send():
        before = len(smtp.mails)
        send_now(Notification, sending.send)
        return [each["Subject"].strip().removeprefix("[Treadle] ") for each in smtp.mails[before:]]

    return send
