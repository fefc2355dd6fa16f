"""Answers every request to a preview's host. None of them reaches Django or its sessions."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from channels.db import database_sync_to_async
from django.conf import settings
from django.urls import reverse

from webapp.lib.async_jobs import first_of
from webapp.lib.body_limit import Application, Receive, Send
from webapp.previews import cookies, passes
from webapp.previews.addresses import MAX_PORT, Target, target_of
from webapp.previews.forwarding import forward_request
from webapp.previews.passes import Access, Pass
from webapp.previews.visit import Refused, Visit
from webapp.previews.websocket import forward_websocket
from webapp.relay.ends import acall
from webapp.relay.stream import NOT_RUNNING, RelayError
from webapp.threads.live.reader import ACCESS_SECONDS

MAX_VISITS = 300
"""To one task's previews at once, in each web process."""
CLOSED = "This preview is not open in this browser. Open it from its task's page in Treadle."

_visits: Counter[UUID] = Counter()
_checked: dict[Pass, tuple[float, Access | None]] = {}


def with_previews(treadle: Application) -> Application:
    async def application(scope: dict[str, Any], receive: Receive, send: Send) -> None:
        target = target_of(dict(scope["headers"]).get(b"host", b"").decode("latin-1"))
        if target is None:
            return await treadle(scope, receive, send)
        visit = Visit(scope, receive, send)
        with suppress(OSError):  # The browser has gone.
            try:
                await _answer(visit, target)
            except Refused as refusal:
                await visit.say(refusal.status, str(refusal))
            except RelayError as error:
                await visit.say(503, str(error))

    return application


async def _answer(visit: Visit, target: Target) -> None:
    if target.port > MAX_PORT or not visit.path.startswith("/"):
        raise Refused(404, "There is no such preview.")
    if visit.header("sec-purpose") and visit.header("sec-fetch-site") != "same-origin":
        # Any page can ask for a prefetch, which Chromium sends as if the address had been typed.
        raise Refused(403, "A preview cannot be prefetched.")
    if visit.scope["path"] == passes.ENTRANCE and not visit.is_websocket:
        return await _enter(visit, target)
    granted = passes.read_cookie(cookies.sealed_pass(visit.headers), target)
    access = await _access(granted) if granted and _is_its_own(visit, granted) else None
    if granted is None or access is None:
        return await _send_to_treadle(visit, target)
    if visit.header("sec-fetch-site") == "none" and visit.header("sec-fetch-dest") == "document":
        # Were the app to redirect an address that was typed, its target would count as typed too.
        return await visit.say(200, "", ("refresh", f"0; url={granted.origin}{visit.path}"))
    if visit.header("service-worker"):
        # It would go on serving the app after access has ended, and would see each new ticket.
        raise Refused(403, "A preview cannot have a service worker.")
    if not (access.may_write or visit.scope.get("method", "GET") in ("GET", "HEAD", "OPTIONS")):
        raise Refused(403, "Viewers can look at a preview, but cannot send anything to it.")
    if _visits[target.thread_id] >= MAX_VISITS:
        raise Refused(429, f"This task's previews already have {MAX_VISITS} requests open.")
    _visits[target.thread_id] += 1
    try:
        await first_of(_forward(visit, granted, access), _watch(granted, access))
    finally:
        _visits[target.thread_id] -= 1
        if not _visits[target.thread_id]:
            del _visits[target.thread_id]


def _is_its_own(visit: Visit, granted: Pass) -> bool:
    """Says whether the preview itself or the person asked, and not some other page.

    The cookie does not show that: previews under one domain are one site to a browser.
    """
    if visit.is_websocket:
        return visit.header("origin") == granted.origin
    return visit.header("sec-fetch-site") in ("same-origin", "none")


async def _enter(visit: Visit, target: Target) -> None:
    redeemed = await database_sync_to_async(passes.redeem, thread_sensitive=False)(
        visit.query, target
    )
    if redeemed is None:
        raise Refused(403, CLOSED)
    granted, path = redeemed
    await visit.say(
        200,
        "",
        ("set-cookie", cookies.pass_cookie(granted)),
        # After a redirect, the next request would still count as another site's.
        ("refresh", f"0; url={granted.origin}{path}"),
        ("referrer-policy", "no-referrer"),
    )


async def _send_to_treadle(visit: Visit, target: Target) -> None:
    if visit.header("sec-fetch-dest") != "document" or visit.scope.get("method") != "GET":
        raise Refused(403, CLOSED)
    page = f"{reverse('task_preview', args=target)}?{urlencode({'path': visit.path})}"
    await visit.say(302, "", ("location", settings.SITE_URL + page))


async def _forward(visit: Visit, granted: Pass, access: Access) -> None:
    if access.owner is None:
        raise Refused(503, f"{NOT_RUNNING} Open it from the task's Workspace tab.")
    thread, request = access.thread, {"port": granted.target.port}
    async with acall(access.owner, thread.pk, thread.key, "port", request) as stream:
        if visit.is_websocket:
            await forward_websocket(visit, granted, stream, may_write=access.may_write)
        else:
            await forward_request(visit, granted, stream)


async def _watch(granted: Pass, first: Access) -> None:
    """Ends a long response or a websocket once its person has less access than at its start."""
    while True:
        await asyncio.sleep(ACCESS_SECONDS)
        access = await _access(granted)
        if access is None or (first.may_write and not access.may_write):
            raise Refused(403, CLOSED)


async def _access(granted: Pass) -> Access | None:
    """Asks the database only every few seconds, since one page can make hundreds of requests."""
    now = time.monotonic()
    for each in [each for each, (until, _) in _checked.items() if until <= now]:
        del _checked[each]
    if granted not in _checked:
        access = await database_sync_to_async(passes.access_of, thread_sensitive=False)(granted)
        _checked[granted] = (now + ACCESS_SECONDS, access)
    return _checked[granted][1]
