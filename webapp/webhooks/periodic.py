from datetime import timedelta

from django.utils import timezone

from webapp.lib.periodic import every
from webapp.notifications import outbox
from webapp.webhooks import posting
from webapp.webhooks.models import Delivery, Webhook

KEPT = timedelta(days=30)
_DELIVERIES = Delivery.objects.filter(webhook__in=Webhook.objects.all())


@every(1, can_wait=True)
def send_deliveries() -> None:
    outbox.start_senders(_DELIVERIES, "webhook", posting.send)


@every(3600)
def forget_old_deliveries() -> None:
    Delivery.objects.filter(created_at__lt=timezone.now() - KEPT).delete()
