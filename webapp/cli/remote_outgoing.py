"""Notifications and webhooks on a server, through its API."""

from pydantic import BaseModel

from webapp.api.schemas import Page
from webapp.cli.connection import Connection, Shape
from webapp.notifications.schemas import NotificationChange, NotificationSettings
from webapp.webhooks.schemas import NewWebhook, WebhookChange, WebhookDelivery, WebhookInfo


def _patch(server: Connection, shape: type[Shape], path: str, body: BaseModel) -> Shape:
    return server.parse(shape, server.send("PATCH", path, json=body.model_dump(exclude_none=True)))


class RemoteNotifications:
    def __init__(self, connection: Connection) -> None:
        self._server = connection

    def settings(self) -> NotificationSettings:
        return self._server.get(NotificationSettings, "me/notifications")

    def change(self, body: NotificationChange) -> NotificationSettings:
        return _patch(self._server, NotificationSettings, "me/notifications", body)

    def send_test(self, channel: str) -> None:
        self._server.send("POST", "me/notifications/test", json={"channel": channel})


class RemoteWebhooks:
    def __init__(self, connection: Connection) -> None:
        self._server = connection

    def all(self) -> list[WebhookInfo]:
        return self._server.get(Page[WebhookInfo], "webhooks").items

    def add(self, body: NewWebhook) -> WebhookInfo:
        return self._server.post(WebhookInfo, "webhooks", body)

    def change(self, webhook: int, body: WebhookChange) -> WebhookInfo:
        return _patch(self._server, WebhookInfo, f"webhooks/{webhook}", body)

    def replace_secret(self, webhook: int) -> WebhookInfo:
        return self._server.post(WebhookInfo, f"webhooks/{webhook}/secret")

    def remove(self, webhook: int) -> None:
        self._server.send("DELETE", f"webhooks/{webhook}")

    def deliveries(self, webhook: int) -> list[WebhookDelivery]:
        path = f"webhooks/{webhook}/deliveries"
        return self._server.get(Page[WebhookDelivery], path, limit=200).items

    def delivery(self, webhook: int, message_id: str) -> WebhookDelivery:
        return self._server.get(WebhookDelivery, f"webhooks/{webhook}/deliveries/{message_id}")

    def send_test(self, webhook: int) -> WebhookDelivery:
        return self._server.post(WebhookDelivery, f"webhooks/{webhook}/test")

    def resend(self, webhook: int, message_id: str) -> WebhookDelivery:
        path = f"webhooks/{webhook}/deliveries/{message_id}/resend"
        return self._server.post(WebhookDelivery, path)
