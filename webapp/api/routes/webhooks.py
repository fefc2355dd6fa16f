"""A team's outgoing webhooks and their deliveries, for admins."""

from ninja import Query, Router, Status

from webapp.accounts.access import SignedInRequest
from webapp.api.access import managed_team
from webapp.api.paging import Paging, page_of
from webapp.api.schemas import Page
from webapp.webhooks import actions, present
from webapp.webhooks.models import Webhook
from webapp.webhooks.schemas import NewWebhook, WebhookChange, WebhookDelivery, WebhookInfo

router = Router(tags=["Webhooks"])

ONE = "/webhooks/{int:webhook_id}"
DELIVERY = ONE + "/deliveries/{slug:message_id}"


def _webhook(request: SignedInRequest, webhook_id: int) -> Webhook:
    return managed_team(request).webhooks.get(pk=webhook_id)


@router.get("/webhooks", response=Page[WebhookInfo])
def list_webhooks(request: SignedInRequest, paging: Query[Paging]) -> Page[WebhookInfo]:
    rows, cursor = page_of(managed_team(request).webhooks.all(), paging, "id")
    return Page[WebhookInfo](items=[present.webhook(each) for each in rows], next=cursor)


@router.post("/webhooks", response={201: WebhookInfo})
def add_webhook(request: SignedInRequest, body: NewWebhook) -> Status[WebhookInfo]:
    """Adds a webhook. Only this answer has its `secret`."""
    made = actions.add_webhook(request.user, managed_team(request), body)
    return Status(201, present.webhook(made, with_secret=True))


@router.get(ONE, response=WebhookInfo)
def get_webhook(request: SignedInRequest, webhook_id: int) -> WebhookInfo:
    return present.webhook(_webhook(request, webhook_id))


@router.patch(ONE, response=WebhookInfo)
def change_webhook(request: SignedInRequest, webhook_id: int, body: WebhookChange) -> WebhookInfo:
    actions.change_webhook(request.user, webhook := _webhook(request, webhook_id), body)
    return present.webhook(webhook)


@router.delete(ONE, response={204: None})
def remove_webhook(request: SignedInRequest, webhook_id: int) -> Status[None]:
    """Removes a webhook with its deliveries, including those that are still to be sent."""
    actions.remove_webhook(request.user, _webhook(request, webhook_id))
    return Status(204, None)


@router.post(ONE + "/secret", response=WebhookInfo)
def replace_webhook_secret(request: SignedInRequest, webhook_id: int) -> WebhookInfo:
    """Makes a new secret. For 24 hours, messages are signed with the old one too."""
    webhook = actions.replace_secret(request.user, _webhook(request, webhook_id))
    return present.webhook(webhook, with_secret=True)


@router.post(ONE + "/test", response=WebhookDelivery)
def send_test_message(request: SignedInRequest, webhook_id: int) -> WebhookDelivery:
    """Queues a `webhook.test` message. Read its delivery for the result."""
    return present.delivery(actions.send_test(request.user, _webhook(request, webhook_id)))


@router.get(ONE + "/deliveries", response=Page[WebhookDelivery])
def list_webhook_deliveries(
    request: SignedInRequest, webhook_id: int, paging: Query[Paging]
) -> Page[WebhookDelivery]:
    """Lists the last 30 days' deliveries, newest first."""
    deliveries = _webhook(request, webhook_id).deliveries.select_related("thread__repository")
    rows, cursor = page_of(deliveries, paging, *present.NEWEST_FIRST)
    return Page[WebhookDelivery](items=[present.delivery(each) for each in rows], next=cursor)


@router.get(DELIVERY, response=WebhookDelivery)
def get_webhook_delivery(
    request: SignedInRequest, webhook_id: int, message_id: str
) -> WebhookDelivery:
    return present.delivery(actions.find_delivery(_webhook(request, webhook_id), message_id))


@router.post(DELIVERY + "/resend", response=WebhookDelivery)
def resend_webhook_delivery(
    request: SignedInRequest, webhook_id: int, message_id: str
) -> WebhookDelivery:
    """Sends the message again under the same id, whatever became of it before."""
    delivery = actions.find_delivery(_webhook(request, webhook_id), message_id)
    actions.resend(request.user, delivery)
    return present.delivery(delivery)
