from typing import Any

from django.dispatch import receiver

from webapp.notifications.news import News, announced
from webapp.threads import signals
from webapp.threads.models import Thread
from webapp.webhooks.models import Delivery, Webhook
from webapp.webhooks.payloads import data_of


@receiver(announced)
def queue_deliveries(news: News, **_: Any) -> None:
    thread = news.thread
    enabled = Webhook.objects.filter(team=thread.team_id, enabled=True)
    for pk, include_limited in enabled.values_list("pk", "include_limited"):
        if include_limited or not thread.is_limited:
            Delivery.objects.create(
                webhook_id=pk, thread=thread, type=f"task.{news.outcome}", data=data_of(news)
            )


@receiver(signals.erased)
def forget_deliveries(thread: Thread, **_: Any) -> None:
    Delivery.objects.filter(thread=thread).delete()
