"""Connects a team to Slack, and links people's accounts."""

from datetime import timedelta
from typing import NamedTuple
from uuid import uuid4

from django.conf import settings
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, User
from webapp.lib import rate_limit
from webapp.lib.parsing import read_token
from webapp.slack import blocks
from webapp.slack.client import Refused, Slack, name_of
from webapp.slack.models import Connection, Event, account_of, connection_of
from webapp.slack.tokens import check_tokens

LINK_MINUTES = 15
LINKS_A_MINUTE = 5
LONGEST_WAIT = timedelta(days=1)
"""For how long a request waits for its author's link, or for their choice of a repository."""
_SALT = "slack link"


class Link(NamedTuple):
    connection_id: int
    user_id: int
    person: str
    name: str


def connect(user: User, team: Team, bot_token: str = "", app_token: str = "") -> Connection:
    """Tests the tokens and stores them. An empty one stands for the one that is stored."""
    require(user, team, Role.ADMIN)
    old = connection_of(team)
    bot_token, app_token = read_token(bot_token), read_token(app_token)
    if bot_token.startswith("xapp-") or app_token.startswith("xoxb-"):  # Each in the other's field.
        bot_token, app_token = app_token, bot_token
    is_test = not (bot_token or app_token)
    if old:
        bot_token, app_token = bot_token or old.bot_token, app_token or old.app_token
    elif is_test:
        raise TreadleError("Slack is not connected yet. Give the app's two tokens.")
    try:
        facts = check_tokens(bot_token, app_token).facts
    except TreadleError as error:
        if is_test:
            Connection.objects.filter(team=team).update(problem=str(error), listener=None)
        raise
    if old and (old.app_id, old.workspace_id) != (facts["app_id"], facts["workspace_id"]):
        raise TreadleError(
            f"These tokens belong to another app than the one in {old.workspace}. Disconnect that "
            "one first."
        )
    fields: dict[str, object] = {"bot_token": bot_token, "app_token": app_token, "problem": ""}
    if not (is_test and old and old.is_listening):
        fields |= {"listener": None, "lease_expires": timezone.now()}
    with transaction.atomic():
        if Connection.objects.filter(app_id=facts["app_id"]).exclude(team=team).exists():
            raise TreadleError("Another team uses this Slack app. Make one for each team.")
        connection, _ = Connection.objects.update_or_create(team=team, defaults=fields | facts)
        if not is_test:
            audit(user, team, "slack.edited" if old else "slack.connected", connection.workspace)
    return connection


@transaction.atomic
def disconnect(user: User, team: Team) -> None:
    require(user, team, Role.ADMIN)
    if connection := connection_of(team):
        connection.delete()
        audit(user, team, "slack.disconnected", connection.workspace)


def send_link(user: User, team: Team, email: str) -> str:
    """Sends a link to the person in Slack who has this address, and returns their name.

    The link works only for the user who asked for it. Opening it therefore shows that one person
    holds both accounts, and a link that someone else has asked for binds nothing.
    """
    require(user, team, Role.VIEWER)
    if (connection := connection_of(team)) is None:
        raise TreadleError("Slack is not connected yet. An admin can connect it.")
    if not rate_limit.allow(f"slack-links:{user.pk}", LINKS_A_MINUTE, shared=True):
        raise rate_limit.TooFast("You have asked for several links. Try again in a minute.")
    slack = Slack(connection.bot_token)
    try:
        person = slack.call("users.lookupByEmail", email=email)["user"]
    except Refused as error:
        if error.code != "users_not_found":
            raise
        raise TreadleError(
            f"Nobody in {connection.workspace} has that address. Your profile in Slack shows yours."
        ) from None
    link = Link(connection.pk, user.pk, person["id"], name_of(person)[:100])
    url = f"{settings.SITE_URL}/slack/link/{link_token(link)}/"
    text = (
        f"{user.email} has asked to link this Slack account to their account in Treadle. If that "
        f"is you, confirm it within {LINK_MINUTES} minutes. If not, ignore this, and give the "
        "link to nobody."
    )
    content = blocks.note("Link your account", text, blocks.link_button("Confirm in Treadle", url))
    slack.post_once(uuid4(), slack.direct_channel(link.person), content)
    return link.name


def link_token(link: Link) -> str:
    return signing.dumps(link, salt=_SALT)


def read_link(user: User, token: str) -> tuple[Connection, Link]:
    """Returns what a link would bind. It refuses anyone but the user who asked for it."""
    try:
        link = Link(*signing.loads(token, salt=_SALT, max_age=timedelta(minutes=LINK_MINUTES)))
        connection = Connection.objects.get(pk=link.connection_id)
    except (signing.BadSignature, Connection.DoesNotExist):
        raise PermissionDenied("This link has expired. Ask for another in Settings.") from None
    if link.user_id != user.pk:
        raise PermissionDenied(
            "Another account asked for this link, so it links nothing to yours. To link your "
            "Slack account, ask for your own link in Settings."
        )
    require(user, connection.team, Role.VIEWER)
    return connection, link


@transaction.atomic
def confirm_link(user: User, token: str) -> None:
    """Links the accounts in place of any earlier link of either, and takes up waiting requests."""
    connection, link = read_link(user, token)
    membership = user.memberships.select_for_update().get(team=connection.team)
    connection.accounts.filter(Q(person=link.person) | Q(membership=membership)).delete()
    connection.accounts.create(membership=membership, person=link.person, name=link.name)
    audit(user, connection.team, "slack.linked", link.name, slack_id=link.person)
    connection.events.filter(
        person=link.person, state=Event.State.WAITING, created_at__gt=timezone.now() - LONGEST_WAIT
    ).update(state=Event.State.NEW, again=True)


@transaction.atomic
def unlink(user: User, team: Team) -> None:
    if account := account_of(user, team):
        account.delete()
        audit(user, team, "slack.unlinked", account.name, slack_id=account.person)
