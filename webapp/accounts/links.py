"""Builds the links that are sent by mail or printed on the operator's terminal."""

from datetime import timedelta

from django.conf import settings
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.urls import reverse

from webapp.accounts.models import User, people

SIGN_IN_MINUTES = 15
_SALT = "sign-in link"


def public_link(request: HttpRequest, path: str) -> str:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def invitation_link(request: HttpRequest, secret: str) -> str:
    return public_link(request, reverse("join", args=[secret]))


def sign_in_path(user: User) -> str:
    """Returns a one-time sign-in path. Its token holds the last sign-in, so use invalidates it."""
    token = signing.dumps([user.pk, str(user.last_login)], salt=_SALT)
    return reverse("sign_in_link", args=[token])


def user_for_sign_in(token: str) -> User:
    try:
        pk, last_login = signing.loads(
            token, salt=_SALT, max_age=timedelta(minutes=SIGN_IN_MINUTES)
        )
    except signing.BadSignature:
        pk = last_login = None
    user = people().filter(pk=pk, is_active=True).first()
    if user is None or str(user.last_login) != last_login:
        raise PermissionDenied("This link has been used or has expired.")
    return user
