"""Signs a delivery as Standard Webhooks specifies, and posts it through the address guard."""

import asyncio
import json
from datetime import datetime

import httpx
import standardwebhooks
from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from agent_worker.lib.network import company_proxy, tls_context
from agent_worker.sandbox.egress import Refused, checked_addresses, guard_proxy
from webapp.accounts.audit import audit
from webapp.lib.db.connections import release_connection
from webapp.lib.parsing import read_number
from webapp.notifications.outbox import TryAgain, Undeliverable
from webapp.webhooks.models import TEST, Delivery, Webhook
from webapp.webhooks.payloads import payload_of

TIMEOUT_SECONDS = 15.0


def send(delivery: Delivery) -> None:
    """Makes one attempt. A test is not retried, since someone is waiting for its result."""
    try:
        _refuse_if_unwanted(delivery)
        _attempt(delivery)
    except TryAgain as error:
        if delivery.type == TEST:
            raise Undeliverable(str(error)) from None
        raise


def _refuse_if_unwanted(delivery: Delivery) -> None:
    webhook, thread = delivery.webhook, delivery.thread
    if thread is None:
        return
    if not webhook.enabled:
        raise Undeliverable("Not sent, as the webhook is turned off.")
    if thread.erased_at:
        raise Undeliverable("Not sent, as the task has been erased.")
    if thread.is_limited and not webhook.include_limited:
        raise Undeliverable("Not sent, as the task's repository is now limited to some people.")


def _attempt(delivery: Delivery) -> None:
    now, row = timezone.now(), Delivery.objects.filter(pk=delivery.pk)
    body = json.dumps(payload_of(delivery), sort_keys=True)
    row.update(attempts=F("attempts") + 1, tried_at=now, status_code=None)
    release_connection()
    response = _post(httpx.URL(delivery.webhook.url), _headers(delivery, body, now), body)
    row.update(status_code=response.status_code)
    if response.is_success:
        return
    code = response.status_code
    problem = f"The receiver answered {code} {httpx.codes.get_reason_phrase(code)}".strip()
    if code == httpx.codes.GONE:
        _turn_off(delivery.webhook)
        raise Undeliverable(f"{problem}, so the webhook was turned off.")
    if response.is_redirect:
        raise TryAgain(f"{problem}. Treadle follows no redirect, so give it the final address.")
    raise TryAgain(f"{problem}.", read_number(response.headers.get("Retry-After")) or 0)


def _headers(delivery: Delivery, body: str, now: datetime) -> dict[str, str]:
    signers = map(standardwebhooks.Webhook, delivery.webhook.secrets_at(now))
    return {
        "Content-Type": "application/json",
        "User-Agent": "Treadle",
        "webhook-id": delivery.message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(
            each.sign(delivery.message_id, now, body) for each in signers
        ),
    }


def check_address(url: httpx.URL, *, may_be_unknown: bool = False) -> None:
    """Raises Refused if the host is private and no operator has listed it."""
    host, port = (
        url.raw_host.decode().rstrip("."),
        url.port or (443 if url.scheme == "https" else 80),
    )
    may_be_unknown = may_be_unknown or bool(company_proxy(url.scheme, host, port))
    checked_addresses(host, port, settings.CONFIG.private(), may_be_unknown=may_be_unknown)


def _post(url: httpx.URL, headers: dict[str, str], body: str) -> httpx.Response:
    unreachable = TryAgain(f"{url.netloc.decode()} could not be reached.")
    try:
        # The guard's proxy checks again, and connects to the very address that it has checked.
        check_address(url)
        response = asyncio.run(_exchange(url, headers, body))
    except Refused as refusal:
        raise TryAgain(f"{refusal}.") from None
    except TimeoutError:
        raise TryAgain(f"The receiver did not answer within {TIMEOUT_SECONDS:g} s.") from None
    except httpx.ProxyError:
        raise unreachable from None
    except httpx.ConnectError as error:
        raise TryAgain(f"No secure connection could be made: {error}") from None
    except httpx.HTTPError:  # Its text may quote the answer.
        raise TryAgain("The receiver closed the connection, or its answer was not HTTP.") from None
    if response.status_code == 403 and response.reason_phrase.endswith("does not answer"):
        raise unreachable  # The guard's proxy says so in the status line.
    return response


async def _exchange(url: httpx.URL, headers: dict[str, str], body: str) -> httpx.Response:
    """Returns the head of the answer. The body is never read, so nothing of it can be shown.

    One deadline covers it all, since httpx's own timeouts start again with each byte.
    """
    proxy = guard_proxy(settings.CONFIG.private())
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        httpx.AsyncHTTPTransport(proxy=proxy, verify=tls_context()) as transport,
    ):
        request = httpx.Request("POST", url, headers=headers, content=body)
        response = await transport.handle_async_request(request)
        await response.aclose()
        return response


@transaction.atomic
def _turn_off(webhook: Webhook) -> None:
    if Webhook.objects.filter(pk=webhook.pk, enabled=True).update(enabled=False):
        audit(None, webhook.team, "webhook.changed", webhook, changed=["enabled"])
