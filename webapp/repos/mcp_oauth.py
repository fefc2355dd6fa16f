"""Runs the MCP SDK's OAuth client on Treadle's database.

Import this module where it is used, because the SDK takes seconds to load.
"""

import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import TypeVar

import anyio
import httpx2
from anyio.to_thread import run_sync
from django.conf import settings
from django.db import transaction
from django.utils import timezone
from mcp.client import oauth

from agent_worker.errors import TreadleError
from agent_worker.lib.masking import Masker
from agent_worker.mcp.oauth import GuardedTransport, explain
from webapp.lib.db.connections import release_connection
from webapp.repos.models import TOKENS_KEY, McpServer, SignIn

log = logging.getLogger(__name__)

T = TypeVar("T")

REVOKE_SECONDS = 10


class DatabaseStore:
    """Holds one server's tokens and unfinished sign-ins, for all processes.

    The SDK locks a value by writing to it, so only one worker spends a refresh token.
    """

    def __init__(self, server: McpServer, masker: Masker) -> None:
        self._server, self._masker = server, masker

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return await _in_database(partial(self._get, key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await _in_database(partial(self._compare_and_set, key, expected, value, ttl))

    def _get(self, key: oauth.StoreKey) -> str | None:
        records = self._server.oauth_records
        record = records.filter(key=_name(key)).exclude(expires_at__lte=timezone.now()).first()
        if not self._server.unchanged().exists():  # The record may be for the new URL.
            return None
        if record and key.kind == "tokens":  # Another worker may have refreshed them.
            self._read_tokens(record.value)
        return record.value if record else None

    @transaction.atomic
    def _compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        same = self._server.unchanged()
        if not same.exists():
            raise oauth.OAuthError("the server was changed or removed meanwhile")
        if self._get(key) != expected:
            return False
        records, now = self._server.oauth_records, timezone.now()
        (records.filter(key=_name(key)) | records.filter(expires_at__lte=now)).delete()
        if value is not None:
            expires_at = None if ttl is None else now + timedelta(seconds=ttl)
            records.create(key=_name(key), value=value, expires_at=expires_at)
        if key.kind == "tokens":
            state, secrets = self._read_tokens(value) if value else (SignIn.NONE, [])
            same.update(sign_in=state, oauth_secrets="\n".join(secrets))
        return True

    def _read_tokens(self, value: str) -> tuple[SignIn, list[str]]:
        """Returns the state and the secrets of stored tokens, and masks those from now on."""
        stored = oauth.StoredTokens.model_validate_json(value)
        if (tokens := stored.tokens) is None:
            return SignIn.NONE, []
        client_secret = tokens.client and tokens.client.client_secret
        held = (tokens.access_token, tokens.refresh_token, client_secret)
        secrets = [each for each in held if each]
        self._masker.add((self._server.token_name, each) for each in secrets)
        return SignIn.EXPIRED if stored.status.state == "expired" else SignIn.ACTIVE, secrets


def _name(key: oauth.StoreKey) -> str:
    return TOKENS_KEY if key.kind == "tokens" else str(key)


async def _in_database(job: Callable[[], T]) -> T:
    def run() -> T:
        try:
            return job()
        finally:
            release_connection()

    return await run_sync(run)


class OAuthClient:
    """Signs in to one server, and gives a turn its tokens."""

    def __init__(
        self, server: McpServer, masker: Masker | None = None, redirect_url: str | None = None
    ) -> None:
        self._server = server
        self._row = McpServer.objects.filter(pk=server.pk)
        self._app = oauth.OAuthApp(
            "Treadle",
            store=DatabaseStore(server, masker or Masker()),
            redirect_uri=redirect_url,
            server_settings=self._current_settings,
            http_client_factory=partial(_http_client, server),
        )
        self.auth = self._app.auth(server.target, user_id=_owner(server))

    def discover_issuer(self) -> str:
        return self._run(self.auth.discover).authorization_server.issuer

    def start(self, session_id: str) -> oauth.AuthorizationRequest:
        return self._run(partial(self.auth.start_authorization, session_id=session_id))

    def finish(self, callback_url: str, session_id: str) -> bool:
        """Exchanges the callback's code for tokens. Returns False if that was done before."""
        finish = partial(self._app.finish_authorization, user_id=_owner(self._server))
        return not self._run(partial(finish, callback_url, session_id=session_id)).repeated

    async def mark_expired(self) -> None:
        @transaction.atomic
        def mark() -> None:
            self._server.unchanged().filter(sign_in=SignIn.ACTIVE).update(sign_in=SignIn.EXPIRED)

        await _in_database(mark)

    async def _current_settings(self, _: oauth.AuthContext) -> oauth.ServerSettings:
        """Reads the row again, as an admin can sign in with another client during a turn."""
        current = await _in_database(self._row.first)
        return _settings(current or self._server)

    def _run(self, step: Callable[[], Awaitable[T]]) -> T:
        release_connection()
        try:
            return anyio.run(step)
        except oauth.OAuthError as error:
            raise TreadleError(f"Not signed in to {self._server.name}: {explain(error)}.") from None


def revoke(server: McpServer, stored: str) -> None:
    """Asks the issuer to revoke tokens that Treadle has deleted. A failure is only logged."""
    context = oauth.StepContext(
        server_url=server.target,
        settings=_settings(server),
        http_client_factory=partial(_http_client, server),
    )

    async def ask() -> None:
        if tokens := oauth.StoredTokens.model_validate_json(stored).tokens:
            with anyio.fail_after(REVOKE_SECONDS):
                await oauth.OAuthSteps().revoke(context, tokens)

    release_connection()
    try:
        anyio.run(ask)
    except (oauth.OAuthError, TimeoutError) as error:
        log.warning("MCP server %s: tokens not revoked (%s).", server.name, type(error).__name__)


def _owner(server: McpServer) -> str:
    return f"repository-{server.repository_id}"


def _settings(server: McpServer) -> oauth.ServerSettings:
    client = None
    if server.client_id and server.client_issuer:
        client = oauth.RegisteredClient(
            issuer=server.client_issuer,
            client_id=server.client_id,
            client_secret=server.client_secret or None,
        )
    return oauth.ServerSettings(client=client, scopes=server.scopes.split() or None)


def _http_client(server: McpServer) -> httpx2.AsyncClient:
    transport = GuardedTransport(settings.CONFIG.private(), server.target if server.trusted else "")
    return httpx2.AsyncClient(transport=transport, trust_env=False)
