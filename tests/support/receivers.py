"""A webhook receiver on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from django.utils import timezone
from standardwebhooks import Webhook

from webapp.accounts.models import Team
from webapp.notifications import outbox


class Receiver(ThreadingHTTPServer):
    """Records each request, and answers with the next of `answers`, or else with 204.

    An answer is a status, a pair of a status and headers, or an event to wait for first.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/hooks/key-in-the-path"
        self.requests, self.answers = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def verified(self, secret):
        """The payloads, each of which the specification's own library must accept."""
        return [Webhook(secret).verify(body, headers) for headers, body in self.requests]

    @property
    def ids(self):
        return [headers["webhook-id"] for headers, _ in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = self.server.answers.pop(0) if self.server.answers else 204
        self.server.requests.append((dict(self.headers), body))
        if isinstance(answer, threading.Event):
            answer.wait(120)
            answer = 204
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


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
