from collections.abc import Sequence
from typing import Any

from django.db import transaction

from agent_worker.environment import file
from agent_worker.environment.definition import Definition
from agent_worker.errors import TreadleError
from agent_worker.lib.stop import Stop
from webapp.accounts.access import require
from webapp.accounts.audit import audit, changed_fields
from webapp.accounts.models import Role, User
from webapp.environments.effective import automatic_environment, report_of
from webapp.environments.hosts import refuse_if_private
from webapp.environments.models import (
    Automatic,
    AutomaticSetup,
    Environment,
    Network,
    environment_of,
)
from webapp.environments.overview import overview_of
from webapp.repos.models import Repository
from webapp.repos.source import Source


def save_environment(user: User, environment: Environment) -> None:
    repository = environment.repository
    require(user, repository.team, Role.ADMIN)
    changed = changed_fields(environment_of(repository), environment)
    environment.save()
    if changed:
        audit(user, repository.team, "environment.changed", repository.name, fields=changed)


def reset_cache(user: User, environment: Environment) -> None:
    require(user, environment.repository.team, Role.ADMIN)
    if environment.pk:
        environment.cached.update(withdrawn=True)


def contacted_hosts(environment: Environment) -> list[str]:
    """Returns the hosts that the latest setup contacted."""
    if not environment.pk:
        return []
    last = environment.cached.filter(failed=False, only_for="").order_by("pk").last()
    return list(last.hosts) if last else []


def allow_contacted_hosts(user: User, environment: Environment) -> None:
    if environment.agent_network == Network.OFF:
        environment.agent_network = Network.LIST
    environment.agent_hosts = sorted({*environment.agent_hosts, *contacted_hosts(environment)})
    save_environment(user, environment)


@transaction.atomic
def allow_agent_hosts(user: User, repository: Repository, hosts: Sequence[str], task: str) -> bool:
    """Lets the agent reach the hosts that a task asked for. Says whether any was new."""
    require(user, repository.team, Role.ADMIN)
    # Under the lock that the form takes, so that neither change is lost.
    locked = Repository.objects.select_for_update(no_key=True).get(pk=repository.pk)
    environment = environment_of(locked)
    if environment.agent_network == Network.OFF:
        # A list that was left behind when the network was turned off must not come back with it.
        environment.agent_network, environment.agent_hosts = Network.LIST, []
    if new := sorted(set(hosts) - set(environment.agent_hosts)):
        environment.agent_hosts = sorted([*environment.agent_hosts, *new])
        environment.save()
        details = {"hosts": new, "task": task}
        audit(user, repository.team, "environment.hosts_allowed", repository.name, **details)
    return bool(new)


def suggest(user: User, environment: Environment) -> Definition:
    from agent_worker.environment import detection  # Slow to load, and rarely needed.

    require(user, environment.repository.team, Role.ADMIN)
    source = Source(environment.repository)
    _, commit = source.fetch(Stop()).resolve("")
    return detection.detect(detection.read_files(source.mirror.path, commit))


@transaction.atomic
def steer_automatic_setup(
    user: User, repository: Repository, action: str, *, host: str = "", version: str = ""
) -> None:
    """Turns the automatic setup on or off, retries it, keeps it, or allows its repair a host.

    With a `version`, it is kept only if it is still the one that the admin saw.
    """
    require(user, repository.team, Role.ADMIN)
    environment = environment_of(
        Repository.objects.select_for_update(no_key=True).get(pk=repository.pk)
    )
    match action:
        case "on" | "off":
            environment.automatic = Automatic(action)
            save_environment(user, environment)
            if action == "off":
                AutomaticSetup.objects.filter(repository=repository).delete()
        case "retry":
            _retry(user, environment)
        case "keep":
            _keep(user, environment, version)
        case "allow":
            _allow_for_repair(user, environment, host)
        case _:
            raise TreadleError("Choose on, off, retry, keep or allow.")


def as_own(environment: Environment) -> dict[str, Any]:
    """Returns the values that make the automatic environment the saved one."""
    report = report_of(environment.repository)
    if report is None or environment.is_saved:
        raise TreadleError("There is no automatic setup to take over.")
    automatic = automatic_environment(environment, report)
    values = automatic.definition.model_dump(exclude={"sources", "missing"})
    if report.repaired:  # A model wrote the script, so it keeps the limits that it was held to.
        values |= {"setup_network": Network.LIST, "setup_hosts": list(automatic.setup_hosts)}
    return values


def _retry(user: User, environment: Environment) -> None:
    if (overview := overview_of(environment)).state in ("saved", "off", "ask"):
        raise TreadleError(f"There is nothing to retry. {overview.summary}")
    rows = AutomaticSetup.objects.filter(repository=environment.repository)
    if (row := rows.select_for_update().first()) and (report := row.report):
        discarded = report.model_copy(update={"discarded": True})
        rows.update(report_json=discarded.model_dump_json(), retry_at=None, claim=None)
    reset_cache(user, environment)


def _keep(user: User, environment: Environment, version: str) -> None:
    overview = overview_of(environment)
    if overview.origin == "file":
        raise TreadleError(f"The environment is kept in {file.PATH}. Change it there.")
    if not overview.can_be_kept:
        raise TreadleError("Only an automatic setup that works can be kept as it is.")
    if version and version != overview.version:
        raise TreadleError("The automatic setup has changed since you saw it, so it was not kept.")
    for name, value in as_own(environment).items():
        setattr(environment, name, value)
    save_environment(user, environment)


def _allow_for_repair(user: User, environment: Environment, host: str) -> None:
    if host not in overview_of(environment).wanted_hosts:
        raise TreadleError(f"No repair is waiting to reach {host or 'a host'}.")
    refuse_if_private(host)
    environment.repair_hosts = sorted([*environment.repair_hosts, host])
    if environment.setup_network == Network.LIST:
        environment.setup_hosts = sorted({*environment.setup_hosts, host})
    environment.save()
    repository = environment.repository
    audit(user, repository.team, "environment.repair_host_allowed", repository.name, host=host)
