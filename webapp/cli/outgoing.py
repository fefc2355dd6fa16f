"""The interfaces through which commands reach notifications and webhooks."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from webapp.notifications.schemas import NotificationChange, NotificationSettings
from webapp.webhooks.schemas import NewWebhook, WebhookChange, WebhookDelivery, WebhookInfo

REPORT_SECONDS = 10


class Notifications(Protocol):
    def settings(self) -> NotificationSettings: ...
    def change(self, body: NotificationChange) -> NotificationSettings: ...
    def send_test(self, channel: str) -> None: ...


class Webhooks(Protocol):
    def all(self) -> list[WebhookInfo]: ...
    def add(self, body: NewWebhook) -> WebhookInfo: ...
    def change(self, webhook: int, body: WebhookChange) -> WebhookInfo: ...
    def replace_secret(self, webhook: int) -> WebhookInfo: ...
    def remove(self, webhook: int) -> None: ...
    def deliveries(self, webhook: int) -> list[WebhookDelivery]: ...
    def delivery(self, webhook: int, message_id: str) -> WebhookDelivery: ...
    def send_test(self, webhook: int) -> WebhookDelivery: ...
    def resend(self, webhook: int, message_id: str) -> WebhookDelivery: ...


@contextmanager
def reporting_presence(report: Callable[[], object]) -> Iterator[None]:
    """Calls `report` every ten seconds, also while the command waits for a typed answer."""
    left = threading.Event()

    def repeat() -> None:
        while not left.is_set():
            with suppress(Exception):  # A lost report costs at most one needless notification.
                report()
            left.wait(REPORT_SECONDS)

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        left.set()
