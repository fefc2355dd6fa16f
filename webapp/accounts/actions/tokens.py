"""Creates, revokes and checks personal API tokens."""

import secrets
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from webapp.accounts.access import require
from webapp.accounts.audit import audit
from webapp.accounts.models import Role, Team, Token, User, digest
from webapp.lib.db.prepared import first, prepared

PREFIX = "treadle_"
"""The prefix lets people and secret scanners recognise a token."""
COMMAND_TOKEN = "Command line on the server"
_LAST_USE_PRECISION = timedelta(minutes=1)


@transaction.atomic
def create_token(user: User, team: Team, name: str, scope: str, days: int | None = None) -> str:
    """Creates a token and returns its secret, of which only a hash is kept."""
    require(user, team, Role.VIEWER)
    if user.by_token:
        raise PermissionDenied("A token cannot make another token.")
    token, secret = _create(user, team, name, scope, days)
    audit(user, team, "token.created", token, scope=scope, days=days)
    return secret


def create_command_token(owner: User, team: Team) -> tuple[Token, str]:
    """Creates the token and secret with which one command on the home reaches its server.

    It is not audited, since whoever can open the home has the owner's rights already. It expires in
    case the command is killed before it can delete it.
    """
    Token.objects.filter(name=COMMAND_TOKEN, expires_at__lt=timezone.now()).delete()
    return _create(owner, team, COMMAND_TOKEN, Token.Scope.WRITE, days=1)


def _create(user: User, team: Team, name: str, scope: str, days: int | None) -> tuple[Token, str]:
    secret = PREFIX + secrets.token_hex(24)
    token = Token.objects.create(
        membership=user.memberships.get(team=team),
        name=name,
        scope=Token.Scope(scope),
        digest=digest(secret),
        expires_at=timezone.now() + timedelta(days=days) if days else None,
    )
    return token, secret


@transaction.atomic
def revoke_token(user: User, token: Token) -> None:
    if token.membership.user != user:
        require(user, token.membership.team, Role.ADMIN)
    _revoke(user, token)


def revoke_tokens_of(user: User, holder: User) -> None:
    for token in Token.objects.filter(membership__user=holder):
        _revoke(user, token)


def authenticate_token(secret: str) -> User | None:
    """Returns the token's holder, limited to the token's team and scope, or None."""
    token = first(_with_digest(digest(secret.strip())))
    if token is None or token.expired or not token.membership.user.may_sign_in:
        return None
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > _LAST_USE_PRECISION:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    user = token.membership.user
    user.by_token = token
    return user


@prepared
def _with_digest(found: str) -> QuerySet[Token]:
    return Token.objects.select_related("membership__user").filter(digest=found)


def _revoke(user: User, token: Token) -> None:
    membership = token.membership
    audit(user, membership.team, "token.revoked", token, holder=membership.user.email)
    token.delete()
