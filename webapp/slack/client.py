"""Calls Slack's Web API, and sorts its failures into those that may pass and those that won't."""

from collections.abc import Iterator
from http.client import HTTPException
from itertools import islice
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings

from agent_worker.lib.network import company_proxy, tls_context
from webapp.lib.db.connections import release_connection
from webapp.notifications.outbox import TryAgain, Undeliverable

Json = dict[str, Any]

TIMEOUT_SECONDS = 15
PAGE = 200
_PASSING = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_BAD_TOKEN = {
    "invalid_auth": "is not valid",
    "not_authed": "is missing",
    "token_revoked": "has been revoked",
    "token_expired": "has expired",
    "account_inactive": "belongs to an app that has been removed from the workspace",
    "not_allowed_token_type": "is of the wrong kind",
    "missing_scope": "lacks a scope",
}


class RateLimited(TryAgain):
    pass


class BadToken(TryAgain):
    """Raised when Slack refuses a token. The work is kept for when an admin has replaced it."""


class Refused(Undeliverable):
    def __init__(self, method: str, code: str) -> None:
        super().__init__(f"Slack refused {method} with {code}.")
        self.code = code


def proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    return company_proxy(parts.scheme.replace("ws", "http"), parts.hostname or "", parts.port)


class Slack:
    def __init__(self, bot_token: str) -> None:
        from slack_sdk import WebClient  # Here, so that an install without Slack never loads it.

        url = settings.CONFIG.slack_api_url.rstrip("/") + "/"
        # The SDK's own retries would post a message again whose answer was lost.
        self.web: WebClient = WebClient(
            bot_token, url, timeout=TIMEOUT_SECONDS, ssl=tls_context(), retry_handlers=[]
        )
        self.web.proxy = proxy_for(url)  # The SDK's choice ignores NO_PROXY.
        self.scopes: set[str] = set()
        """Those of the token, as the latest answer listed them."""

    def call(self, method: str, **arguments: Any) -> Json:
        from slack_sdk.errors import SlackApiError, SlackClientError

        release_connection()
        try:
            response = getattr(self.web, method.replace(".", "_"))(**arguments)
        except SlackApiError as error:
            raise _failure(method, error.response) from None
        except (SlackClientError, OSError, HTTPException) as error:
            cause = str(getattr(error, "reason", error)).rstrip(".")
            raise TryAgain(f"Slack could not be reached: {cause}.") from None
        self.scopes = set(_header(response, "x-oauth-scopes").replace(",", " ").split())
        return dict(response.data)

    def pages(self, method: str, field: str, **arguments: Any) -> Iterator[Json]:
        cursor = None
        while True:
            page = self.call(method, limit=PAGE, cursor=cursor, **arguments)
            yield from page.get(field, [])
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    def messages(self, channel: str, thread_ts: str = "", **window: Any) -> Iterator[Json]:
        """Reads a thread from its start, or a channel from its end."""
        if thread_ts:
            window["ts"] = thread_ts
        method = "conversations.replies" if thread_ts else "conversations.history"
        return self.pages(method, "messages", channel=channel, **window)

    def direct_channel(self, person: str) -> str:
        return str(self.call("conversations.open", users=person)["channel"]["id"])

    def is_shared(self, channel: str) -> bool:
        return is_shared(self.call("conversations.info", channel=channel)["channel"])

    def post_once(
        self, message_id: UUID, channel: str, content: Json, thread_ts: str = ""
    ) -> tuple[str, bool]:
        """Posts a message unless it is there, and returns its timestamp and whether it is new.

        Slack has no idempotency keys, so the id goes into the first block and is looked for.
        """
        mark = f"treadle-{message_id.hex}"
        earlier = self.messages(channel, thread_ts)
        for each in earlier if thread_ts else islice(earlier, PAGE):
            if any(block.get("block_id") == mark for block in each.get("blocks", [])):
                return each["ts"], False
        first, *rest = content["blocks"]
        posted = self.call(
            "chat.postMessage",
            channel=channel,
            thread_ts=thread_ts or None,
            text=content["text"],
            blocks=[first | {"block_id": mark}, *rest],
            unfurl_links=False,
            unfurl_media=False,
        )
        return posted["ts"], True


def is_shared(channel: Json) -> bool:
    """Says whether another organisation is in the channel, or has been invited to it."""
    return any(map(channel.get, ("is_ext_shared", "is_pending_ext_shared", "pending_shared")))


def name_of(user: Json) -> str:
    profile = user.get("profile", {})
    return str(profile.get("display_name") or profile.get("real_name") or user.get("name", ""))


def _header(response: Any, name: str) -> str:
    return next((str(text) for key, text in response.headers.items() if key.lower() == name), "")


def _failure(method: str, response: Any) -> Exception:
    if not isinstance(getattr(response, "data", None), dict):  # Such as a proxy's error page.
        return TryAgain("Slack's answer could not be read.")
    code, status = str(response.data.get("error", "")), response.status_code
    if status == 429 or code in ("ratelimited", "rate_limited"):
        wait = _header(response, "retry-after")
        seconds = int(wait) if wait.isdigit() else 30
        return RateLimited(f"Slack asks Treadle to wait for {seconds} s.", seconds)
    if code in _BAD_TOKEN:
        token = "app-level" if method == "apps.connections.open" else "bot"
        needed = f" It needs {response.data['needed']}." if "needed" in response.data else ""
        return BadToken(f"Slack says that the {token} token {_BAD_TOKEN[code]}.{needed}")
    if status != 200 or code in _PASSING:
        return TryAgain(f"Slack is not answering properly ({code if status == 200 else status}).")
    return Refused(method, code)
