"""Teams, and the home's owner: the first admin, whose account exists before it is claimed."""

from django.contrib.auth.tokens import default_token_generator
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.urls import reverse

from webapp.accounts.access import current_team, require
from webapp.accounts.models import Role, Team, User

UNCLAIMED_EMAIL = "owner@treadle.invalid"


def ensure_owner() -> User:
    owner = User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()
    return owner or User.objects.create_superuser(UNCLAIMED_EMAIL)


def unclaimed_owner() -> User | None:
    return User.objects.filter(email=UNCLAIMED_EMAIL).first()


def first_admin_path() -> str | None:
    """Signed over the password's hash, so that setting a password ends every such link."""
    owner = unclaimed_owner()
    return (
        reverse("first_admin", args=[default_token_generator.make_token(owner)]) if owner else None
    )


def owner_for(token: str) -> User:
    owner = unclaimed_owner()
    if owner is None:
        raise PermissionDenied("This link has been used. Sign in with the account that it made.")
    if not default_token_generator.check_token(owner, token):
        raise PermissionDenied("This link is not valid. Start Treadle again to get a new one.")
    return owner


@transaction.atomic
def claim_owner(token: str, *, name: str, email: str, password: str) -> User:
    list(User.objects.select_for_update().filter(email=UNCLAIMED_EMAIL))
    owner = owner_for(token)
    owner.name, owner.email = name, email.lower()
    owner.set_password(password)
    owner.save()
    team = current_team(owner)
    team.name = f"{owner.display_name[:90]}'s team"
    team.save()
    return owner


def save_team(user: User, team: Team) -> None:
    require(user, team, Role.ADMIN)
    team.instructions = team.instructions.replace("\r\n", "\n")
    team.save()
