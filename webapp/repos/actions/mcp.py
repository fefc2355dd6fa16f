from functools import partial
from typing import Any

from django.db import transaction

from agent_worker.errors import TreadleError
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, User
from webapp.repos import mcp_keys
from webapp.repos.models import TOKENS_KEY, McpServer, Repository, SignIn

_NO_CLIENT = {"client_id": "", "client_secret": "", "client_issuer": "", "scopes": ""}


@transaction.atomic
def save_mcp_server(user: User, repository: Repository, name: str, **fields: Any) -> None:
    """Adds an MCP server, or replaces the one of that name. It applies from the next turn.

    Its sign-in is kept only if its URL stays the same.
    """
    require(user, repository.team, Role.ADMIN)
    old = repository.mcp_servers.select_for_update().filter(name=name).first()
    if old and fields.get("target") == old.shown_target:  # As it was read, with its keys hidden.
        fields["target"] = old.target
    if mcp_keys.HIDDEN in fields.get("target", "") and not (old and old.target == fields["target"]):
        raise TreadleError(f"Put the real key in place of {mcp_keys.HIDDEN}.")
    if old and old.target != fields.get("target", old.target):
        forget_sign_in(user, old)
        fields |= _NO_CLIENT
    repository.mcp_servers.update_or_create(
        name=name, defaults={"trusted": user.is_superuser} | fields
    )
    audit(user, repository.team, "mcp_server.saved", repository.name, server=name)


@transaction.atomic
def remove_mcp_server(user: User, repository: Repository, pk: int) -> None:
    require(user, repository.team, Role.ADMIN)
    if server := repository.mcp_servers.filter(pk=pk).first():
        forget_sign_in(user, server)
        server.delete()
        audit(user, repository.team, "mcp_server.removed", repository.name, server=server.name)


def start_mcp_sign_in(
    user: User, server: McpServer, redirect_url: str, session_id: str, **client: str
) -> tuple[str, str]:
    """Returns the URL where the admin signs in, and the state that the callback will carry.

    `client` has the `client_id`, `client_secret` and `scopes`, each of which can be empty.
    """
    from webapp.repos.mcp_oauth import OAuthClient

    require(user, server.repository.team, Role.ADMIN)
    if not server.is_remote:
        raise TreadleError("Only a server with a URL has a sign-in.")
    _save_client(user, server, **client)
    oauth = OAuthClient(server, redirect_url=redirect_url)
    if server.client_id and not server.client_issuer:
        issuer = oauth.discover_issuer()
        with transaction.atomic():
            server.unchanged().update(client_issuer=issuer)
    request = oauth.start(session_id)
    return request.url, request.state


def finish_mcp_sign_in(user: User, server: McpServer, callback_url: str, session_id: str) -> None:
    from webapp.repos.mcp_oauth import OAuthClient

    repository = server.repository
    require(user, repository.team, Role.ADMIN)
    if OAuthClient(server).finish(callback_url, session_id):
        audit(user, repository.team, "mcp_server.signed_in", repository.name, server=server.name)


def sign_out_of_mcp_server(user: User, server: McpServer) -> None:
    """Ends the sign-in at once, for running turns too."""
    require(user, server.repository.team, Role.ADMIN)
    forget_sign_in(user, server)


@transaction.atomic
def forget_sign_in(user: User, server: McpServer) -> None:
    """Deletes the tokens and unfinished sign-ins, and has the tokens revoked after the commit."""
    row = McpServer.objects.filter(pk=server.pk)
    locked = row.select_for_update().first()
    tokens = server.oauth_records.filter(key=TOKENS_KEY).first()
    server.oauth_records.all().delete()
    row.update(sign_in=SignIn.NONE, oauth_secrets="")
    if locked and tokens:
        repository = server.repository
        audit(user, repository.team, "mcp_server.signed_out", repository.name, server=server.name)
        transaction.on_commit(partial(_revoke, locked, tokens.value))


def _revoke(server: McpServer, stored: str) -> None:
    from webapp.repos.mcp_oauth import revoke

    revoke(server, stored)


@transaction.atomic
def _save_client(
    user: User, server: McpServer, client_id: str = "", client_secret: str = "", scopes: str = ""
) -> None:
    """Saves the client and scopes. An empty secret keeps the stored one of the same client."""
    fields = {"client_id": client_id, "scopes": scopes}
    if client_id != server.client_id:
        forget_sign_in(user, server)
    if client_id != server.client_id or client_secret:
        fields |= {"client_secret": client_secret, "client_issuer": ""}
    if changed := [name for name, value in fields.items() if getattr(server, name) != value]:
        server.unchanged().update(**fields)
        server.refresh_from_db(fields=list(fields))
        repository, details = server.repository, {"server": server.name, "changed": changed}
        audit(user, repository.team, "mcp_server.saved", repository.name, **details)
