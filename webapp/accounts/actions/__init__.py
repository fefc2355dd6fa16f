"""Every change to people, teams and their credentials."""

from webapp.accounts.actions.owner import ensure_owner, first_admin_path
from webapp.accounts.actions.teams import save_team

__all__ = ["ensure_owner", "first_admin_path", "save_team"]
