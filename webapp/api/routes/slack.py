"""Manages the team's connection to Slack. For admins."""

from ninja import Router

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role
from webapp.api.access import require_holder
from webapp.slack import actions
from webapp.slack.health import status_of
from webapp.slack.manifest import MANIFEST
from webapp.slack.schemas import SlackStatus, SlackTokens

router = Router(tags=["Slack"])


@router.get("/slack", response=SlackStatus)
def get_slack(request: SignedInRequest) -> SlackStatus:
    """Says whether the connection works, and why not."""
    require_holder(request, Role.ADMIN)
    return status_of(current_team(request.user))


@router.get("/slack/manifest", response=dict[str, object])
def get_slack_manifest(request: SignedInRequest) -> dict[str, object]:
    """Returns the manifest from which to create the app in Slack."""
    require_holder(request, Role.ADMIN)
    return dict(MANIFEST)


@router.put("/slack", response=SlackStatus)
def connect_slack(request: SignedInRequest, body: SlackTokens) -> SlackStatus:
    """Tests the app's tokens and stores them. They are never returned."""
    team = current_team(request.user, Role.ADMIN)
    actions.connect(request.user, team, body.bot_token, body.app_token)
    return status_of(team)


@router.delete("/slack", response=SlackStatus)
def disconnect_slack(request: SignedInRequest) -> SlackStatus:
    """Forgets the tokens and everyone's links. Treadle's messages stay in Slack."""
    team = current_team(request.user, Role.ADMIN)
    actions.disconnect(request.user, team)
    return status_of(team)
