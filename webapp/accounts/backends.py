"""Who may hold a session. One names its backend, so changing the backend signs everyone out."""

from typing import Any

from allauth.account.auth_backends import AuthenticationBackend

from webapp.accounts.models import User


class PasswordBackend(AuthenticationBackend):  # type: ignore[misc]
    def user_can_authenticate(self, user: User) -> bool:
        return user.may_sign_in

    def get_user(self, user_id: int) -> User | None:
        """Pages and websockets both load a session's user here."""
        user = User.objects.filter(pk=user_id).first()
        if user is None or not user.may_sign_in:
            return None
        user.in_browser = True
        return user


class NoPasswordBackend(PasswordBackend):
    def authenticate(self, *_: Any, **__: Any) -> None:
        return None
