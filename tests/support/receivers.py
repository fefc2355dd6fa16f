"""A webhook receiver on loopback."""

import threading

from django.utils import timezone
from standardwebhooks import Webhook

from tests.support.servers import Handler, HttpServer
from webapp.accounts.models import Team
from webapp.notifications import outbox


class Receiver(HttpServer):
    """Records each request, and answers with the next of `answers`, or else with 204.

    An answer is a status, a pair of a status and headers, or an event to wait for first.
    """

    def __init__(self):
        super().__init__(_Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/hooks/key-in-the-path"
        self.requests, self.answers = [], []

    def verified(self, secret):
        """The payloads, each of which the specification's own library must accept."""
        return [Webhook(secret).verify(body, headers) for headers, body in self.requests]

    @property
    def ids(self):
        return [headers["webhook-id"] for headers, _ in self.requests]


class _Handler(Handler):
    def do_POST(self):
        body = self.read_body()
        answer = self.server.answers.pop(0) if self.server.answers else 204
        self.server.requests.append((dict(self.headers), body))
        if isinstance(answer, threading.Event):
            answer.wait(120)
            answer = 204
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.reply(status, headers)


def send_now(table, send):
    """Makes one attempt at everything that is queued, however far off it was due."""
    table.objects.exclude(due_at=None).update(due_at=timezone.now())
    outbox.send_due(table.objects.all(), send)


def failed_webhook():
    """Stores a webhook that is turned off, and a delivery, for a look at their pages."""
    made = {"name": "Dashboard", "url": "https://ci.example.test/in", "secret": "whsec_c2VjcmV0"}
    webhook = Team.objects.earliest("pk").webhooks.create(**made, enabled=False)
    problem = "The receiver answered 410 Gone, so the webhook was turned off."
    failed = {"due_at": None, "attempts": 1, "status_code": 410, "problem": problem}
    webhook.deliveries.create(type="webhook.test", **failed)
