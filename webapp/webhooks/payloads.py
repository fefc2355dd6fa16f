"""What a webhook's message says about a task."""

from typing import Any

from webapp.notifications.news import News
from webapp.notifications.task_messages import has_zdr, url_of
from webapp.pulls.models import publication_of
from webapp.webhooks.models import Delivery

_UNDER_ZDR = ("id", "url", "outcome", "outcome_label", "notification")


def data_of(news: News) -> dict[str, Any]:
    """Returns the facts about a task at the moment of its news, without its title."""
    thread, publication = news.thread, publication_of(news.thread)
    pull = {"number": publication.number, "url": publication.url} if publication.number else None
    return {
        "id": str(thread.task_id),
        "url": url_of(news),
        "outcome": news.outcome.value,
        "outcome_label": str(news.outcome.label),
        "notification": news.kind.value if news.kind else None,
        "is_review": thread.is_review,
        "repository": {"id": thread.repository_id, "name": thread.repository.name},
        "checks": "none" if thread.open_race else thread.checks.value,
        "pull_request": pull,
    }


def shown_data(delivery: Delivery) -> dict[str, Any]:
    """Returns the facts that may go out now. ZDR counts even if it began after the news."""
    if delivery.thread is None:
        return dict(delivery.data)
    if has_zdr(delivery.thread):
        return {name: delivery.data[name] for name in _UNDER_ZDR} | {"zdr": True}
    return {**delivery.data, "zdr": False}


def payload_of(delivery: Delivery) -> dict[str, Any]:
    data = shown_data(delivery)
    if delivery.thread and not data["zdr"]:
        data["title"] = delivery.thread.title
    return {"type": delivery.type, "timestamp": delivery.created_at.isoformat(), "data": data}
