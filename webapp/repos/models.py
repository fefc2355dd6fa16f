import re
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import urljoin

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import connection, models
from django.db.models.signals import post_delete
from django.dispatch import receiver

from agent_worker.mcp.config import ServerConfig
from agent_worker.sandbox.egress import guard_proxy
from agent_worker.scripted import sample
from agent_worker.workspace.remote import Remote
from agent_worker.workspace.submodules import Routes
from webapp.accounts.access import require
from webapp.accounts.models import Membership, Role, Team, User, team_lookups, teams_of
from webapp.forges.models import Connection
from webapp.forges.protocol import Forge, ForgeError
from webapp.lib.db.prepared import any_where, rows_where
from webapp.repos import mcp_keys
from webapp.repos.address import Kind, kind_of
from webapp.repos.identity import same_repository
from webapp.repos.routes import SigningRoutes
from webapp.sealing import SecretField, SecretPairsField

TOKENS_KEY = "tokens"


class Repository(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="repositories")
    name = models.CharField(max_length=200)
    url = models.CharField(max_length=1000, blank=True)
    """The address, without credentials. It is empty for the sample, which each host creates."""
    trusted = models.BooleanField(default=False)
    """An instance admin typed its address, which may therefore be a private one."""
    username = models.CharField(max_length=200, blank=True)
    token = SecretField(blank=True)
    ssh_private_key = SecretField(blank=True)
    ssh_public_key = models.TextField(blank=True)
    ready = models.BooleanField(default=False)
    """Treadle has read it at least once. This is false until its deploy key is added."""
    detached = models.BooleanField(default=False)
    default_branch = models.TextField(blank=True)
    branches = models.JSONField(default=list)
    """The branches last seen, for the composer to suggest. A worker always asks the remote."""
    preflight = models.JSONField(default=list)
    """Pairs of a subject and what was found, when access was last checked."""
    instructions = models.TextField(blank=True)
    toolchains = models.JSONField(default=list)
    connection = models.ForeignKey(
        Connection, models.SET_NULL, null=True, related_name="repositories"
    )
    """The connection to its forge, where it goes by `name`."""
    forge_id = models.CharField(max_length=50, blank=True)
    """Its id on the forge, which survives a rename."""
    has_hook = models.BooleanField(default=False)
    """Treadle has registered a webhook for it."""
    connected_at = models.DateTimeField(null=True)
    """Nothing that happened on the forge before then starts a task."""
    zdr = models.BooleanField(default=False)
    limited = models.BooleanField(default=False)
    """Only `members`, and the team's admins, see it and its tasks."""
    members = models.ManyToManyField(User, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "url"], name="one_repository_url")]
        verbose_name_plural = "repositories"

    @property
    def is_sample(self) -> bool:
        return not self.url

    @property
    def kind(self) -> Kind:
        return kind_of(self.url)

    def is_same_as(self, other: "Repository") -> bool:
        """Says whether both entries lead to the same repository, by whatever address."""
        return same_repository(self._address_beside(other), other._address_beside(self))

    def twins(self) -> list["Repository"]:
        """Lists the team's other entries for this repository, detached ones too.

        They are its other work trees, or were attached before Treadle compared addresses.
        """
        entries = rows_where(Repository, team=self.team_id)
        return [each for each in entries if each.pk != self.pk and each.is_same_as(self)]

    @property
    def has_zdr(self) -> bool:
        """Says whether zero data retention is on in this entry or in a twin."""
        return self.shares_zdr(rows_where(Repository, team=self.team_id, zdr=True))

    def shares_zdr(self, with_zdr: Iterable["Repository"]) -> bool:
        """Answers `has_zdr` from the team's entries that have it, which a list reads once."""
        return self.zdr or any(each.is_same_as(self) for each in with_zdr)

    def _address_beside(self, other: "Repository") -> str:
        """Returns the address to compare with the other entry's.

        A forge that is served under a path of its host leaves that path out of SSH addresses.
        """
        if self.connection_id is None or other.kind != "ssh":
            return self.url
        return urljoin(self.url, f"/{self.name}")

    def remote(self) -> Remote:
        """Returns the remote with its credential. Do not keep it, as a forge's token can expire."""
        remote = self._stored_remote()
        if self.connection_id is None or self.detached:
            return remote
        return replace(remote, username="", token=self.forge().git_token(self.name))

    def _stored_remote(self) -> Remote:
        home = settings.CONFIG.home
        if self.is_sample:
            sample.create_repository(home / "sample")
        url = self.url or str(home / "sample")
        credentials = (self.username, self.token, self.ssh_private_key)
        private_hosts = settings.CONFIG.private()
        return Remote(url, home / "known_hosts", *credentials, self.trusted, private_hosts)

    def forge(self) -> Forge:
        if self.connection is None:
            raise ForgeError(f"{self.name} is not attached through a forge's connection.")
        return self.connection.forge()

    def lenders(self) -> list["Repository"]:
        """Lists the team's repositories whose credentials may serve this one's submodules."""
        attached = rows_where(Repository, team=self.team_id, ready=True, detached=False)
        return [each for each in attached if each._open_to(self)]

    def submodule_routes(self) -> Routes:
        lenders = [each for each in self.lenders() if each.kind != "local"]
        remotes = {each._stored_remote(): each.remote for each in lenders}
        return SigningRoutes(settings.CONFIG.home, list(remotes), remotes)

    def _open_to(self, other: "Repository") -> bool:
        """Says whether everyone who may use the other repository may also use this one."""
        if not self.limited:
            return True
        return other.limited and not other.members.exclude(pk__in=self.members.all()).exists()


class SignIn(models.TextChoices):
    NONE = "none"
    ACTIVE = "active"
    EXPIRED = "expired"


class McpServer(models.Model):
    repository = models.ForeignKey(Repository, models.CASCADE, related_name="mcp_servers")
    name = models.CharField(max_length=30)
    target = SecretField()
    """A URL, or else a command. Either can hold a key, so people see `shown_target`."""
    trusted = models.BooleanField(default=False)
    """An instance admin typed it, so a URL may be a private one."""
    values = SecretPairsField(default=dict)
    call_seconds = models.PositiveIntegerField(default=120)
    client_id = models.CharField(max_length=500, blank=True)
    """An OAuth client that an admin registered by hand. Without one, Treadle registers itself."""
    client_secret = SecretField(blank=True)
    client_issuer = models.TextField(blank=True)
    """The authorization server found when that client was entered. No other gets its secret."""
    scopes = models.CharField(max_length=2000, blank=True)
    sign_in = models.CharField(max_length=10, choices=SignIn, default=SignIn.NONE)
    oauth_secrets = SecretField(blank=True)
    """The current tokens, one a line, so that masking them does not need the SDK."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "name"], name="one_mcp_name")]

    @property
    def is_remote(self) -> bool:
        return self.target.lower().startswith(("http://", "https://"))

    @property
    def shown_target(self) -> str:
        return (mcp_keys.shown_url if self.is_remote else mcp_keys.shown_command)(self.target)

    def unchanged(self) -> "models.QuerySet[McpServer]":
        """Returns its row, unless the target has changed. In a transaction it locks the row."""
        row = McpServer.objects.filter(pk=self.pk)
        locking = row.select_for_update() if connection.in_atomic_block else row
        return row if self.target in locking.values_list("target", flat=True) else row.none()

    @property
    def token_name(self) -> str:
        return f"{self.name} token"

    def secrets(self) -> list[tuple[str, str]]:
        """Lists the names and values to mask."""
        typed = [
            (name, value.removeprefix("Bearer "))
            for name, value in self.values.items()
            if re.search(mcp_keys.SECRET_NAME, name)
        ]
        for name, value in self.values.items():
            if not re.search(mcp_keys.SECRET_NAME, name):
                typed += [(name, word) for word in mcp_keys.random_words(value)]
        if self.is_remote:
            typed += [(f"{self.name} key", key) for key in mcp_keys.keys_in_url(self.target)]
        oauth = [self.client_secret, *self.oauth_secrets.split("\n")]
        return typed + [(self.token_name, each) for each in oauth if each]

    def config(self) -> ServerConfig:
        command, url = ("", self.target) if self.is_remote else (self.target, "")
        proxy = guard_proxy(settings.CONFIG.private()) if url and not self.trusted else None
        return ServerConfig(
            self.name, command, url, self.values, proxy, call_seconds=self.call_seconds
        )


class OAuthRecord(models.Model):
    """A value that the MCP SDK stores: a server's tokens, or a sign-in that is under way."""

    server = models.ForeignKey(McpServer, models.CASCADE, related_name="oauth_records")
    key = models.CharField(max_length=128)
    value = SecretField()
    expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["server", "key"], name="one_oauth_key")]


class StoredBase(models.Model):
    """A commit that a thread started from, kept in storage in case the remote loses it.

    Its pack leaves out what the repository's earlier ones hold.
    """

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="stored_bases")
    commit = models.CharField(max_length=64, db_index=True)
    file = models.CharField(max_length=200)
    shallow = models.TextField(blank=True)


@receiver(post_delete, sender=Membership)
def _unlist(instance: Membership, **_: object) -> None:
    """Removes a former member from limited repositories, so a new invitation grants none."""
    listed = Repository.members.through.objects.filter(user=instance.user_id)
    listed.filter(repository__team=instance.team_id).delete()


def attached_repositories(team: Team) -> models.QuerySet[Repository]:
    sample_last = models.Case(models.When(url="", then=1), default=0)
    return team.repositories.filter(detached=False).order_by(sample_last, "name")


def visible_repositories(user: User) -> models.QuerySet[Repository]:
    """Lists the repositories that the user may see in all their teams, detached ones too."""
    found = Repository.objects.filter(team__in=teams_of(user))
    if user.is_bot:  # The forge has already said who may ask.
        return found
    listed = Repository.members.through.objects.filter(user=user).values("repository")
    # By role, so that an admin's read-only token sees what the admin sees.
    as_admin = models.Q(team__in=user.memberships.filter(role=Role.ADMIN).values("team"))
    return found.filter(models.Q(limited=False) | models.Q(pk__in=listed) | as_admin)


def usable_repositories(user: User, team: Team) -> models.QuerySet[Repository]:
    """Lists the team's attached repositories, except those limited to other people."""
    return attached_repositories(team) & visible_repositories(user)


def repository_at(user: User, team: Team, page: str) -> Repository | None:
    """Finds the usable repository whose page on a connected forge has this address."""
    for each in usable_repositories(user, team).select_related("connection"):
        if each.connection and f"{each.connection.url}/{each.name}".lower() == page.lower():
            return each
    return None


def require_repository(user: User, repository: Repository, role: Role) -> None:
    # One query settles the usual case: a repository that is open to the whole team.
    is_open = {"repositories__id": repository.pk, "repositories__limited": False}
    lookups = team_lookups(user, role)
    if lookups and any_where(Team, pk=repository.team_id, **lookups, **is_open):
        return
    require(user, repository.team, role)
    if not visible_repositories(user).filter(pk=repository.pk).exists():
        raise PermissionDenied("This repository is limited to some members. Ask an admin.")
