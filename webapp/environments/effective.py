"""Decides which environment a repository's tasks get.

What an admin saved wins. Next is the file in the repository, and then the detected or repaired one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from django.conf import settings as django_settings

from agent_worker.environment import file, runtimes, services
from agent_worker.environment.checks import DEFAULT_SECONDS, Check, read_checks
from agent_worker.environment.definition import Definition, Service
from agent_worker.sandbox.addresses import is_listed
from webapp.environments.models import (
    Automatic,
    AutomaticSetup,
    Environment,
    Network,
    environment_of,
)
from webapp.environments.report import Origin, Report
from webapp.lib.db.prepared import rows_where
from webapp.repos.models import Repository

DETECTED_CHECK_SECONDS = 600
"""Nobody chose a detected check, so one that never ends must not hold a task for long."""

Mode = Literal["saved", "off", "ask", "automatic"]


@dataclass(frozen=True)
class Effective:
    settings: Environment
    origin: Origin | Literal["saved", "none"]
    definition: Definition
    setup_hosts: tuple[str, ...]
    setup_secrets: dict[str, str] = field(default_factory=dict, repr=False)
    agent_secrets: dict[str, str] = field(default_factory=dict, repr=False)
    report: Report | None = None

    @property
    def is_automatic(self) -> bool:
        return self.origin not in ("saved", "none")

    @property
    def setup_script(self) -> str:
        wanted = self.definition
        first = runtimes.script(wanted.runtimes) + services.setup_script(wanted.services)
        return first + wanted.setup_script

    @property
    def resume_script(self) -> str:
        return services.start_script(self.definition.services) + self.definition.resume_script

    @property
    def variables(self) -> dict[str, str]:
        return {**services.variables(self.definition.services), **self.definition.variables}

    @property
    def checks(self) -> list[Check]:
        chosen = self.origin in ("saved", "file")
        return read_checks(
            self.definition.checks, DEFAULT_SECONDS if chosen else DETECTED_CHECK_SECONDS
        )

    @property
    def unrunnable_checks(self) -> dict[str, str]:
        """Returns the checks that the repository has and that may not run, each with the reason."""
        report = self.report
        if report is None or report.proof:
            return {}
        if report.origin == "file" and report.found.missing:
            return {file.PATH: "the file has a mistake"}
        waiting = read_checks(report.found.checks)
        return {each.command: "the setup has not run yet" for each in waiting}

    def without_setup(self) -> "Effective":
        """Returns what is left when the setup has failed: checks that may or may not start."""
        left = self.definition.model_dump(include={"checks", "variables", "dev_server", "pages"})
        return replace(self, definition=Definition(**left))


def effective_environment(repository: Repository, kept: Report | None = None) -> Effective:
    """Returns the environment that a task gets: the saved one, an automatic one, or none.

    `kept` is a task's own report. It counts once the default branch asks for something else.
    """
    settings = environment_of(repository)
    mode = mode_of(settings)
    report = None if mode in ("saved", "off") else report_of(repository)
    if mode == "automatic" and report and kept and not kept.found.does_the_same_as(report.found):
        report = kept.model_copy(update=report.model_dump(include={"conditions", "discarded"}))
    if mode == "automatic" and report and report.proof:
        return automatic_environment(settings, report)
    return _own_environment(settings, mode, report)


def replay_environment(repository: Repository, report: Report | None) -> Effective:
    """Returns an eval's environment, in which the agent has no network.

    `report` is about the replayed commit. The repository's own comes from later code.
    """
    settings = environment_of(repository)
    settings.agent_network = Network.OFF
    mode = mode_of(settings)
    if mode == "automatic" and report:
        return automatic_environment(settings, report)
    return _own_environment(settings, mode, None)


def _own_environment(settings: Environment, mode: Mode, report: Report | None) -> Effective:
    own = Definition(
        setup_script=settings.setup_script,
        resume_script=settings.resume_script,
        checks=settings.checks,
    )
    return Effective(
        settings,
        "saved" if mode == "saved" else "none",
        _with_settings(own, settings),
        settings.hosts_for_setup(),
        settings.secrets | settings.agent_secrets if mode == "saved" else {},
        settings.agent_secrets,
        report if report and not report.proof else None,
    )


def automatic_environment(settings: Environment, report: Report) -> Effective:
    """Returns the report's environment under the admins' settings. Its setup gets no secrets."""
    hosts = settings.hosts_for_setup()
    if report.repaired:
        hosts = hosts_for_repair(settings, report.repair_hosts)
    definition = _with_settings(report.definition, settings)
    return Effective(settings, report.origin, definition, hosts, {}, settings.agent_secrets, report)


def mode_of(settings: Environment) -> Mode:
    repository = settings.repository
    if settings.is_saved:
        return "saved"
    if settings.automatic == Automatic.ON:
        return "automatic"
    # The sample needs nothing installed, and must work with no network.
    is_on_by_default = django_settings.CONFIG.automatic_setup and not repository.is_sample
    if settings.automatic == Automatic.OFF or not is_on_by_default:
        return "off"
    return "ask" if repository.team.zdr or repository.has_zdr else "automatic"


def report_of(repository: Repository) -> Report | None:
    rows = rows_where(AutomaticSetup, repository=repository.pk)
    return rows[0].report if rows else None


def hosts_for_repair(settings: Environment, contacted: Iterable[str]) -> tuple[str, ...]:
    return within_limit([*contacted, *settings.repair_hosts], settings.hosts_for_setup())


def within_limit(hosts: Iterable[str], limit: Iterable[str]) -> tuple[str, ...]:
    """Returns those of the hosts that the rules in `limit` allow."""
    places = ((each, *each.partition(":")[::2]) for each in sorted(set(hosts)))
    return tuple(
        each
        for each, host, port in places
        if is_listed(host, int(port) if port.isdigit() else 443, limit)
    )


def _with_settings(definition: Definition, settings: Environment) -> Definition:
    """Adds the admins' variables, services, runtimes and dev server, which win over the others."""
    ticked = [Service(**each) for each in settings.services]
    # A bare tick keeps the user and database that the project's own files name.
    chosen = {each.name: each for each in [*ticked, *definition.services]}
    chosen |= {each.name: each for each in ticked if each != Service(name=each.name)}
    changes: dict[str, object] = {
        "services": list(chosen.values()),
        "variables": definition.variables | settings.variables,
        "runtimes": definition.runtimes | settings.runtimes,
    }
    if settings.dev_server:
        changes |= {"dev_server": settings.dev_server, "pages": settings.pages}
    return definition.model_copy(update=changes)
