import secrets
import uuid

from django.db import models

from webapp.accounts.models import Team, User
from webapp.forges.protocol import Forge
from webapp.sealing import SecretField


def _new_secret() -> str:
    return secrets.token_urlsafe(32)


class Connection(models.Model):
    class Kind(models.TextChoices):
        GITHUB = "github", "GitHub, with a token"
        GITHUB_APP = "github-app", "GitHub, as an App"
        GITEA = "gitea", "Gitea or Forgejo"

    team = models.ForeignKey(Team, models.CASCADE, related_name="connections")
    kind = models.CharField(max_length=20, choices=Kind)
    url = models.CharField(max_length=500)
    """Of the forge's pages."""
    token = SecretField(blank=True)
    hook_name = models.UUIDField(default=uuid.uuid4, unique=True)
    hook_secret = SecretField(default=_new_secret)
    account_id = models.CharField(max_length=50)
    account_login = models.CharField(max_length=200)
    """The account that Treadle acts as."""
    is_personal = models.BooleanField(default=False)
    """That account is also a person's own, so what it writes by hand counts."""
    handle = models.CharField(max_length=100, default="treadle")
    """What people mention, without the @."""
    unlinked_run_as_bot = models.BooleanField(default=False)

    def forge(self) -> Forge:
        raise NotImplementedError

    def secrets(self) -> list[tuple[str, str]]:
        return [("forge token", self.token), ("webhook secret", self.hook_secret)]


class Identity(models.Model):
    """A person on a forge who has shown that they hold a Treadle account."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="identities")
    user = models.ForeignKey(User, models.CASCADE, related_name="identities")
    person_id = models.CharField(max_length=50)
    login = models.CharField(max_length=200)
    email = models.CharField(max_length=300)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["connection", "person_id"], name="one_identity")
        ]
