"""Describes webhooks and their deliveries for the pages, the API and the command line."""

from webapp.webhooks.models import Delivery, Webhook
from webapp.webhooks.payloads import shown_data
from webapp.webhooks.schemas import WebhookDelivery, WebhookInfo

NEWEST_FIRST = ("-created_at", "-id")


def webhook(row: Webhook, *, with_secret: bool = False) -> WebhookInfo:
    return WebhookInfo(
        id=row.pk,
        name=row.name,
        url=row.shown_url,
        include_limited=row.include_limited,
        enabled=row.enabled,
        created_at=row.created_at,
        secret=row.secret if with_secret else None,
    )


def delivery(row: Delivery) -> WebhookDelivery:
    return WebhookDelivery(
        id=row.message_id,
        type=row.type,
        state=row.state,
        created_at=row.created_at,
        attempts=row.attempts,
        tried_at=row.tried_at,
        next_attempt_at=None if row.claim else row.due_at,
        status_code=row.status_code,
        problem=row.problem,
        data=shown_data(row),
    )
