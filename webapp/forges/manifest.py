"""Creates a GitHub App through GitHub's manifest flow.

The admin's browser posts a manifest to GitHub and returns with a code, which Treadle trades for
the App's key. Nothing is stored in between: the signed `state` holds all that the return needs.
"""

import ipaddress
import re
import uuid
from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlencode, urlsplit

from django.conf import settings
from django.core import signing
from django.urls import reverse
from pydantic import BaseModel, Field

from agent_worker.errors import TreadleError
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.forges import cleaning
from webapp.forges.github import ACCEPT, GitHub, api_url
from webapp.forges.http import Api, NoForge, Rejected
from webapp.forges.models import Connection
from webapp.forges.protocol import Forbidden, ForgeError, NotFound, Unauthorized
from webapp.forges.rights import APP_PERMISSIONS
from webapp.lib.db.connections import release_connection

STATE_LIFE = timedelta(hours=2)
"""Longer than GitHub's own hour, which begins only when the form is sent."""
NAME_CHARACTERS = 34  # GitHub's limit.
_START_AGAIN = "If GitHub has made the App, delete it in GitHub's settings. Then start again."


class _Created(BaseModel):
    id: int
    slug: str
    html_url: str
    pem: str = Field(repr=False)
    webhook_secret: str | None = Field(None, repr=False)


def plan_app(user: User, team: Team, url: str) -> Connection:
    """Returns the unsaved connection, once it is clear that Treadle can reach that GitHub."""
    require(user, team, Role.ADMIN)
    planned = _planned(user, team, cleaning.forge_urls(url, is_github=True)[0], uuid.uuid4())
    release_connection()
    try:
        with suppress(Unauthorized, Forbidden):  # A private server answers no stranger.
            _api(planned).get(dict[str, object], "/meta")
    except (NotFound, NoForge):
        raise TreadleError(f"No GitHub answers at {planned.name}. Check the address.") from None
    return planned


def form_target(user: User, session: str, planned: Connection, organisation: str) -> str:
    """Returns the address to post the manifest to, with a state for this user and session."""
    facts = [planned.team_id, planned.url, planned.hook_name.hex]
    state = signing.dumps(facts, salt=_salt(user, session))
    owner = f"/organizations/{organisation}" if organisation else ""
    return f"{planned.url}{owner}/settings/apps/new?{urlencode({'state': state})}"


def manifest_for(planned: Connection, site: str, organisation: str) -> dict[str, object]:
    """Builds the manifest. `site` is the address at which the admin's browser reaches Treadle."""
    manifest: dict[str, object] = {
        "name": f"Treadle {organisation or planned.team.name}"[:NAME_CHARACTERS].strip(),
        "url": site,
        "description": "Turns issues into tested pull requests, and reviews pull requests.",
        "public": False,
        "redirect_url": site + reverse("forge_app_created"),
        "setup_url": site + reverse("forge_app_installed", args=[planned.hook_name]),
        "setup_on_update": True,
        "default_permissions": {name: level for name, (level, _) in APP_PERMISSIONS.items()},
    }
    if _can_call_treadle(planned.url):
        manifest["hook_attributes"] = {"url": settings.PUBLIC_URL + planned.hook_path}
        manifest["default_events"] = GitHub.HOOK_EVENTS
    return manifest


def create_app(user: User, team: Team, session: str, state: str, code: str) -> Connection:
    """Trades the code for the App's key, and stores it. A repeat returns the same connection."""
    require(user, team, Role.ADMIN)
    try:
        team_id, url, name = signing.loads(state, salt=_salt(user, session), max_age=STATE_LIFE)
    except signing.BadSignature:
        raise TreadleError(
            f"This link has expired, or you did not start it in this sign-in. {_START_AGAIN}"
        ) from None
    if team_id != team.pk:
        raise TreadleError("You began this in another team. Switch to it, then reload this page.")
    if known := team.connections.filter(hook_name=name).first():
        return known
    connection = _planned(user, team, url, uuid.UUID(name))
    made = _convert(connection, code)
    connection.app_id, connection.account_login = str(made.id), f"{made.slug}[bot]"
    connection.token = cleaning.clean_private_key(made.pem)
    connection.hook_secret = made.webhook_secret or connection.hook_secret
    is_there = made.html_url.startswith(f"{url}/")
    connection.app_page = made.html_url if is_there else f"{url}/github-apps/{made.slug}"
    connection.save()  # At once, since GitHub gives the key only this one time.
    audit(user, team, "forge.connected", url, account=connection.account_login, created_app=True)
    return connection


def _convert(connection: Connection, code: str) -> _Created:
    spent = f"GitHub no longer accepts this link, which works once and for an hour. {_START_AGAIN}"
    if not re.fullmatch(r"[\w-]{1,200}", code, re.ASCII):
        raise TreadleError(f"GitHub sent no code for the App. {_START_AGAIN}")
    release_connection()
    try:
        return _api(connection).send(_Created, "POST", f"/app-manifests/{code}/conversions", None)
    except (NotFound, Rejected):
        raise TreadleError(spent) from None
    except ForgeError as error:  # The code may still be good for the key, so it is not shown.
        said = str(error).replace(code, "[code]")
        raise TreadleError(f"{said} Reload this page to try again.") from None


def _planned(user: User, team: Team, url: str, hook_name: uuid.UUID) -> Connection:
    return Connection(
        team=team,
        kind=Connection.Kind.GITHUB_APP,
        url=url,
        guarded=not user.is_superuser,
        hook_name=hook_name,
        signs_commits=True,
    )


def _api(connection: Connection) -> Api:
    return Api(api_url(connection.url), lambda: "", connection.proxy(), ACCEPT)


def _salt(user: User, session: str) -> str:
    return f"github app {user.pk} {session}"


def _can_call_treadle(url: str) -> bool:
    """Says whether to ask for a webhook. GitHub's cloud refuses an App whose hook is private."""
    host = urlsplit(settings.PUBLIC_URL or "").hostname or ""
    if not (url == cleaning.GITHUB or cleaning.is_ghe_com(url)):
        return bool(host)
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith((".localhost", ".local", ".internal"))
