from django.db import models, transaction
from django.dispatch import receiver
from django.utils import timezone

from agent_worker.sandbox.addresses import ANY_HOST
from webapp.environments.report import Report
from webapp.lib.db.prepared import rows_where
from webapp.repos import signals
from webapp.repos.models import Repository
from webapp.sealing import SecretPairsField


class Network(models.TextChoices):
    OFF = "off"
    LIST = "list", "Only the hosts below"
    OPEN = "open", "Any public host"


class Automatic(models.TextChoices):
    DEFAULT = "default"
    """As the instance says, except that with zero data retention an admin is asked first."""
    ON = "on"
    OFF = "off"


def _hosts(network: str, listed: list[str]) -> tuple[str, ...]:
    if network == Network.OPEN:
        return (ANY_HOST,)
    return tuple(listed) if network == Network.LIST else ()


class Environment(models.Model):
    """What admins have chosen for a repository. Tasks use `effective.effective_environment`."""

    repository = models.OneToOneField(Repository, models.CASCADE, related_name="+")
    image = models.CharField(max_length=300, blank=True)
    setup_script = models.TextField(blank=True)
    resume_script = models.TextField(blank=True)
    checks = models.TextField(blank=True)
    check_rounds = models.PositiveSmallIntegerField(default=2)
    """How often in a turn a failed check goes back to the agent."""
    dev_server = models.TextField(blank=True, default="", db_default="")
    pages = models.TextField(blank=True, default="", db_default="")
    variables = models.JSONField(default=dict)
    secrets = SecretPairsField(default=dict)
    """Secrets that only the setup script gets."""
    agent_secrets = SecretPairsField(default=dict)
    setup_network = models.CharField(max_length=10, choices=Network, default=Network.OPEN)
    setup_hosts = models.JSONField(default=list)
    agent_network = models.CharField(max_length=10, choices=Network, default=Network.OFF)
    agent_hosts = models.JSONField(default=list)
    cache_days = models.PositiveSmallIntegerField(default=7)
    services = models.JSONField(default=list)
    """The fields of each `Service`."""
    runtimes = models.JSONField(default=dict)
    automatic = models.CharField(max_length=10, choices=Automatic, default=Automatic.DEFAULT)
    """Whether the repository's files may supply the scripts and checks while none are saved."""
    repair_hosts = models.JSONField(default=list)
    """The hosts that an admin has allowed for a repair, beyond those that the setup contacted."""

    @property
    def is_saved(self) -> bool:
        """Says whether an admin has said what to run. The other fields apply either way."""
        return bool(self.setup_script or self.resume_script or self.checks)

    def hosts_for_setup(self) -> tuple[str, ...]:
        return _hosts(self.setup_network, self.setup_hosts)

    def hosts_for_agent(self) -> tuple[str, ...]:
        return _hosts(self.agent_network, self.agent_hosts)


def environment_of(repository: Repository) -> Environment:
    """Returns the repository's environment, or an unsaved one with the defaults."""
    found = rows_where(Environment, repository=repository.pk)
    return found[0] if found else Environment(repository=repository)


@transaction.atomic
def stored_environment(repository: Repository) -> Environment:
    """Returns the repository's row, made under the lock that a form takes to make one."""
    Repository.objects.select_for_update(no_key=True).get(pk=repository.pk)
    return Environment.objects.get_or_create(repository=repository)[0]


class CachedSetup(models.Model):
    """A setup that has run. Each host keeps its own snapshot of it, under `name`."""

    environment = models.ForeignKey(Environment, models.CASCADE, related_name="cached")
    key = models.CharField(max_length=64)
    name = models.CharField(max_length=100, unique=True)
    only_for = models.CharField(max_length=64, blank=True, default="")
    """The commit that an eval made it for. No task and no other commit uses it."""
    hosts = models.JSONField(default=list)
    """The hosts that the setup contacted."""
    path = models.TextField(blank=True, default="")
    """The PATH for sandboxes on this setup, or empty if it left the usual one."""
    provided = models.JSONField(default=list)
    """A sentence on each runtime and service that it installed."""
    created_at = models.DateTimeField(default=timezone.now)
    withdrawn = models.BooleanField(default=False)
    failed = models.BooleanField(default=False)
    """It left no snapshot. The row keeps an automatic setup from being tried again at once."""


class AutomaticSetup(models.Model):
    """What Treadle worked out from a repository's default branch. It holds nothing of any task."""

    repository = models.OneToOneField(Repository, models.CASCADE, related_name="+")
    report_json = models.TextField(blank=True)
    retry_at = models.DateTimeField(null=True)
    """From then on, the next task runs the proof again."""
    claim = models.UUIDField(null=True)
    """The lease of the turn that is working on it. It counts for as long as that lease lasts."""

    @property
    def report(self) -> Report | None:
        return Report.model_validate_json(self.report_json) if self.report_json else None


@receiver(signals.detached)
def _forget_secrets(repository: Repository, **_: object) -> None:
    """Deletes the secrets, and withdraws cached setups, which a script may have written one to."""
    AutomaticSetup.objects.filter(repository=repository).delete()
    Environment.objects.filter(repository=repository).update(secrets={}, agent_secrets={})
    CachedSetup.objects.filter(environment__repository=repository).update(withdrawn=True)
