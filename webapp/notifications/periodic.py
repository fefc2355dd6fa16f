from datetime import timedelta

from django.utils import timezone

from webapp.lib.periodic import every
from webapp.notifications import outbox, sending
from webapp.notifications.models import Notification

FAILURES_KEPT = timedelta(days=7)


@every(1, can_wait=True)
def send_notifications() -> None:
    outbox.start_senders(Notification.objects.all(), "channel", sending.send)


@every(3600)
def forget_failed_notifications() -> None:
    Notification.objects.filter(due_at=None, created_at__lt=timezone.now() - FAILURES_KEPT).delete()
