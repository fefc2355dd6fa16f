"""Authentication backends. A session stores its backend's name, so a change signs all out."""

from typing import Any

from allauth.account.auth_backends import AuthenticationBackend

from webapp.accounts.models import User
from webapp.lib.db.prepared import first, rows_where


class PasswordBackend(AuthenticationBackend):  # type: ignore[misc]
    def user_can_authenticate(self, user: User) -> bool:
        return user.may_sign_in

    def get_user(self, user_id: int) -> User | None:
        """Loads a session's user, for both pages and websockets."""
        user = first(rows_where(User, pk=user_id))
        if user is None or not user.may_sign_in:
            return None
        user.in_browser = True
        return user


class NoPasswordBackend(PasswordBackend):
    def authenticate(self, *_: Any, **__: Any) -> None:
        return None
