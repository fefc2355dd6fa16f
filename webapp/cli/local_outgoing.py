"""Notifications and webhooks in the home, as its owner."""

from agent_worker.errors import TreadleError
from webapp.accounts.access import current_team
from webapp.accounts.models import User
from webapp.notifications import actions as notifications
from webapp.notifications.outbox import send_due
from webapp.notifications.schemas import NotificationChange, NotificationSettings
from webapp.webhooks import actions, posting, present
from webapp.webhooks.models import Delivery, Webhook
from webapp.webhooks.schemas import NewWebhook, WebhookChange, WebhookDelivery, WebhookInfo


class LocalNotifications:
    def __init__(self, owner: User) -> None:
        self._owner = owner

    def settings(self) -> NotificationSettings:
        return notifications.settings_of(self._owner)

    def change(self, body: NotificationChange) -> NotificationSettings:
        notifications.choose_channels(self._owner, body)
        return self.settings()

    def send_test(self, channel: str) -> None:
        notifications.send_test(self._owner, channel)


class LocalWebhooks:
    def __init__(self, owner: User) -> None:
        self._owner, self._team = owner, current_team(owner)

    def all(self) -> list[WebhookInfo]:
        return [present.webhook(each) for each in self._team.webhooks.order_by("pk")]

    def add(self, body: NewWebhook) -> WebhookInfo:
        return present.webhook(actions.add_webhook(self._owner, self._team, body), with_secret=True)

    def change(self, webhook: int, body: WebhookChange) -> WebhookInfo:
        actions.change_webhook(self._owner, row := self._webhook(webhook), body)
        return present.webhook(row)

    def replace_secret(self, webhook: int) -> WebhookInfo:
        row = actions.replace_secret(self._owner, self._webhook(webhook))
        return present.webhook(row, with_secret=True)

    def remove(self, webhook: int) -> None:
        actions.remove_webhook(self._owner, self._webhook(webhook))

    def deliveries(self, webhook: int) -> list[WebhookDelivery]:
        rows = self._webhook(webhook).deliveries.order_by(*present.NEWEST_FIRST)
        return [present.delivery(each) for each in rows[:200]]

    def delivery(self, webhook: int, message_id: str) -> WebhookDelivery:
        return present.delivery(self._delivery(webhook, message_id))

    def send_test(self, webhook: int) -> WebhookDelivery:
        return self._send_here(actions.send_test(self._owner, self._webhook(webhook)))

    def resend(self, webhook: int, message_id: str) -> WebhookDelivery:
        actions.resend(self._owner, row := self._delivery(webhook, message_id))
        return self._send_here(row)

    def _send_here(self, row: Delivery) -> WebhookDelivery:
        """Sends it from this process, since no worker may be running."""
        send_due(Delivery.objects.filter(pk=row.pk), posting.send)
        return self.delivery(row.webhook_id, row.message_id)

    def _webhook(self, pk: int) -> Webhook:
        return self._team.webhooks.get(pk=pk)

    def _delivery(self, webhook: int, message_id: str) -> Delivery:
        try:
            return actions.find_delivery(self._webhook(webhook), message_id)
        except Delivery.DoesNotExist:
            raise TreadleError(f"That webhook has no delivery {message_id}.") from None
