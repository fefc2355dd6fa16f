"""What the frame around every page needs."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest

from webapp.accounts.access import team_in_use
from webapp.accounts.models import User, teams_of


def frame(request: HttpRequest) -> dict[str, Any]:
    def switcher() -> dict[str, Any] | None:
        """Templates call it, so a fragment without the frame pays nothing."""
        user = request.user
        if not isinstance(user, User) or len(teams := teams_of(user).order_by("name")) < 2:
            return None
        return {"teams": teams, "current": team_in_use(user)}

    return {"team_switcher": switcher, "sso_only": settings.CONFIG.sso_only}
