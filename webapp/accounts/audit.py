"""The record of who did what."""

from webapp.accounts.models import AuditEntry, Team, User


def audit(
    actor: User | None, team: Team | None, action: str, target: object = "", **details: object
) -> None:
    """`action` reads like "task.erased". Neither content nor a secret may be passed."""
    AuditEntry.objects.create(
        actor=actor, team=team, action=action, target=str(target)[:300], details=details
    )
