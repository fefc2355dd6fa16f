"""What a team's admins can do with its webhooks."""

import base64
import re
import secrets
from datetime import timedelta

import httpx
from django.db import transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.sandbox.egress import Refused
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.lib import rate_limit
from webapp.lib.parsing import unwrapped
from webapp.webhooks.models import TEST, Delivery, Webhook
from webapp.webhooks.posting import check_address
from webapp.webhooks.schemas import NewWebhook, WebhookChange

MAX_WEBHOOKS = 20
MAX_URL = 2000
SENDS_A_MINUTE = 60
OLD_SECRET_SIGNS = timedelta(hours=24)


def add_webhook(user: User, team: Team, new: NewWebhook) -> Webhook:
    require(user, team, Role.ADMIN)
    fields = _cleaned(new)
    webhook = Webhook(team=team, secret=_new_secret(), **fields)
    webhook.name = webhook.name or httpx.URL(webhook.url).host[:100]
    with transaction.atomic():
        if team.webhooks.count() >= MAX_WEBHOOKS:
            raise TreadleError(f"A team can have {MAX_WEBHOOKS} webhooks. Remove one first.")
        webhook.save()
        details = {"url": webhook.shown_url, "include_limited": webhook.include_limited}
        audit(user, team, "webhook.added", webhook, **details)
    return webhook


def change_webhook(user: User, webhook: Webhook, change: WebhookChange) -> None:
    require(user, webhook.team, Role.ADMIN)
    changed = {name: new for name, new in _cleaned(change).items() if new != getattr(webhook, name)}
    if not changed:
        return
    for name, value in changed.items():
        setattr(webhook, name, value)
    with transaction.atomic():
        Webhook.objects.filter(pk=webhook.pk).update(**changed)
        details = {"changed": sorted(changed), "url": webhook.shown_url}
        audit(user, webhook.team, "webhook.changed", webhook, **details)


@transaction.atomic
def replace_secret(user: User, webhook: Webhook) -> Webhook:
    require(user, webhook.team, Role.ADMIN)
    webhook = Webhook.objects.select_for_update().get(pk=webhook.pk)
    webhook.old_secret, webhook.secret = webhook.secret, _new_secret()
    webhook.old_secret_until = timezone.now() + OLD_SECRET_SIGNS
    webhook.save()
    audit(user, webhook.team, "webhook.secret_replaced", webhook)
    return webhook


@transaction.atomic
def remove_webhook(user: User, webhook: Webhook) -> None:
    require(user, webhook.team, Role.ADMIN)
    audit(user, webhook.team, "webhook.removed", webhook)
    webhook.delete()


def send_test(user: User, webhook: Webhook) -> Delivery:
    """Queues a message about no task. A worker sends it, so that it takes the real ones' route."""
    require(user, webhook.team, Role.ADMIN)
    _count_send(user)
    with transaction.atomic():
        audit(user, webhook.team, "webhook.tested", webhook)
        return webhook.deliveries.create(type=TEST, data={"webhook": webhook.pk})


def resend(user: User, delivery: Delivery) -> None:
    """Sends a message again now, under the same id, and starts its retries afresh."""
    webhook, now = delivery.webhook, timezone.now()
    require(user, webhook.team, Role.ADMIN)
    if delivery.thread_id and not webhook.enabled:
        raise TreadleError("The webhook is turned off. Turn it on first.")
    _count_send(user)
    with transaction.atomic():
        idle = Delivery.objects.filter(pk=delivery.pk, claim=None)
        if not idle.update(due_at=now, failures=0, problem=""):
            raise TreadleError("That message is being sent right now.")
        audit(user, webhook.team, "webhook.resent", webhook, message=delivery.message_id)
    delivery.refresh_from_db()


def find_delivery(webhook: Webhook, message_id: str) -> Delivery:
    """Finds a delivery by its `webhook-id`. Raises Delivery.DoesNotExist."""
    if not (found := re.fullmatch(r"(?:msg_)?([0-9a-f]{32})", unwrapped(message_id).lower())):
        raise Delivery.DoesNotExist
    return webhook.deliveries.get(pk=found[1])


def give_up_after_restore() -> None:
    """Holds back what a backup had queued, which has probably been sent since."""
    problem = "Not sent, as it was restored from a backup. It may have been sent before that."
    Delivery.objects.exclude(due_at=None).update(due_at=None, claim=None, problem=problem)


def _count_send(user: User) -> None:
    if not rate_limit.allow(f"webhook-sends:{user.pk}", SENDS_A_MINUTE, shared=True):
        raise rate_limit.TooFast(f"One person may test or resend {SENDS_A_MINUTE} times a minute.")


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def _cleaned(change: WebhookChange) -> dict[str, object]:
    fields = change.model_dump(exclude_none=True)
    if change.url is not None:
        fields["url"] = _clean_url(change.url)
    if name := " ".join(fields.pop("name", "").split()):
        if len(name) > 100 or not name.isprintable():
            raise TreadleError("The name must be at most 100 printable characters.")
        fields["name"] = name
    return fields


def _clean_url(typed: str) -> str:
    text = unwrapped(typed)
    if "…" in text:
        raise TreadleError("That is the address as it is shown, without its path. Give it in full.")
    unreadable = TreadleError("The address must be like https://example.com/hooks/treadle.")
    if len(text) > MAX_URL or not text.isprintable() or " " in text:
        raise unreadable
    try:
        url = httpx.URL(text if "://" in text else f"https://{text}")
        host = url.host
    except (httpx.InvalidURL, UnicodeError):
        raise unreadable from None
    has_port = url.port is None or 0 < url.port < 65536
    if url.scheme not in ("http", "https") or not has_port or not re.fullmatch(r"[\w.:-]+", host):
        raise unreadable
    if url.userinfo:
        raise TreadleError("Leave the user name and password out. The signature shows who sends.")
    try:
        check_address(url, may_be_unknown=True)
    except Refused as refusal:
        raise TreadleError(f"{refusal}.") from None
    return str(url.copy_with(fragment=None))
