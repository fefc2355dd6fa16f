import secrets
import uuid
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from django.conf import settings
from django.db import models
from django.dispatch import receiver

from agent_worker.sandbox.egress import guard_proxy
from agent_worker.workspace.commits import TREADLE, Author
from webapp.accounts.models import Team, User
from webapp.accounts.signals import address_proven
from webapp.forges.protocol import Forge, MissingRight
from webapp.sealing import SecretField

if TYPE_CHECKING:
    from webapp.forges.github_app import GitHubApp


def _new_secret() -> str:
    return secrets.token_urlsafe(32)


class Connection(models.Model):
    class Kind(models.TextChoices):
        GITHUB = "github", "GitHub, with a token"
        GITHUB_APP = "github-app", "GitHub, as an App"
        GITEA = "gitea", "Gitea or Forgejo"
        GITLAB = "gitlab", "GitLab"

    team = models.ForeignKey(Team, models.CASCADE, related_name="connections")
    kind = models.CharField(max_length=20, choices=Kind)
    url = models.CharField(max_length=500)
    """The address of the forge's web pages."""
    guarded = models.BooleanField(default=False)
    """The address must be public, because no instance admin typed it."""
    token = SecretField(blank=True)
    """The access token, or an App's private key."""
    app_id = models.CharField(max_length=100, blank=True)
    hook_name = models.UUIDField(default=uuid.uuid4, unique=True)
    hook_secret = SecretField(default=_new_secret)
    account_id = models.CharField(max_length=50)
    account_login = models.CharField(max_length=200)
    """The account that Treadle acts as."""
    account_email = models.CharField(max_length=300, blank=True, db_default="")
    """The address by which the forge credits a commit to that account."""
    app_page = models.TextField(blank=True, db_default="")
    """The page on GitHub of an App that Treadle created."""
    missing_rights = models.JSONField(null=True)
    """What the credential lacked when it was last tested. None if that is not known."""
    signs_commits = models.BooleanField(default=False, db_default=False)
    signing_key = SecretField(blank=True)
    signing_public_key = models.TextField(blank=True, db_default="")
    is_personal = models.BooleanField(default=False)
    """The account is also a person's own, so comments that they write by hand count."""
    handle = models.CharField(max_length=100, default="treadle")
    """What people mention, without the @."""
    unlinked_run_as_bot = models.BooleanField(default=False)

    @property
    def name(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def is_app(self) -> bool:
        return self.kind == self.Kind.GITHUB_APP

    @property
    def is_github(self) -> bool:
        return self.kind in (self.Kind.GITHUB, self.Kind.GITHUB_APP)

    @property
    def hook_path(self) -> str:
        return f"/hooks/{self.hook_name}/"

    @property
    def awaits_installation(self) -> bool:
        return bool(self.app_page) and not self.account_id

    @property
    def install_url(self) -> str:
        return f"{self.app_page}/installations/new" if self.app_page else ""

    @property
    def lacks(self) -> list[MissingRight]:
        return [MissingRight(*each) for each in self.missing_rights or []]

    @property
    def author(self) -> Author:
        return Author(self.account_login, self.account_email) if self.account_email else TREADLE

    def proxy(self) -> str | None:
        return guard_proxy(settings.CONFIG.private()) if self.guarded else None

    def app(self) -> "GitHubApp":
        from webapp.forges.github_app import GitHubApp

        return GitHubApp(self.url, self.app_id, self.token, self.hook_secret, self.proxy())

    def forge_has_signing_key(self) -> bool:
        listed = self.forge().signing_keys(self.account_login)
        # Without the comment, which a forge drops or changes.
        return self.signing_public_key.split()[:2] in [each.split()[:2] for each in listed]

    def forge(self) -> Forge:
        # Imported here, or every command would wait for them at its start.
        from webapp.forges.gitea import Gitea
        from webapp.forges.github import GitHub
        from webapp.forges.gitlab import GitLab

        if self.is_app:
            return self.app()
        proxy = self.proxy()
        if self.kind == self.Kind.GITLAB:
            return GitLab(self.url, self.token, self.hook_secret, proxy)
        adapter = Gitea if self.kind == self.Kind.GITEA else GitHub
        return adapter(self.url, self.token, self.hook_secret, proxy)

    def secrets(self) -> list[tuple[str, str]]:
        found = [("forge token", self.token), ("webhook secret", self.hook_secret)]
        return [*found, ("signing key", self.signing_key)] if self.signing_key else found


class Identity(models.Model):
    """A person on a forge who has shown that they hold a Treadle account."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="identities")
    user = models.ForeignKey(User, models.CASCADE, related_name="identities")
    person_id = models.CharField(max_length=50)
    login = models.CharField(max_length=200)
    email = models.CharField(max_length=300)

    class Meta:
        verbose_name_plural = "identities"
        constraints = [
            models.UniqueConstraint(fields=["connection", "person_id"], name="one_identity")
        ]


@receiver(address_proven)
def _unlink(user: User, **_: object) -> None:
    """Deletes the account's forge links, since someone else may have held it until now."""
    user.identities.all().delete()
