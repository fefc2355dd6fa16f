"""Webhooks in the API. The command line reads these too, so this imports no Django."""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict

from agent_worker.lib.schema import Schema


class WebhookInfo(Schema):
    id: int
    name: str
    url: str
    """Without its path, which may hold a key."""
    include_limited: bool
    enabled: bool
    created_at: datetime
    secret: str | None = None
    """Given only once, when the webhook is added or its secret replaced."""


class WebhookChange(Schema):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    url: str | None = None
    name: str | None = None
    """By default, the host's name."""
    include_limited: bool | None = None
    """Also send the tasks of repositories that are limited to some people."""
    enabled: bool | None = None


class NewWebhook(WebhookChange):
    url: str


class WebhookDelivery(Schema):
    id: str
    """The `webhook-id` header, which is the same in every attempt."""
    type: str
    state: Literal["pending", "retrying", "delivered", "failed"]
    created_at: datetime
    attempts: int
    tried_at: datetime | None
    next_attempt_at: datetime | None
    status_code: int | None
    problem: str
    data: dict[str, Any]
    """The message's `data`, without the title."""
