"""Sets a repository up with no person's help: finds its environment, proves it and repairs it.

One turn at a time does this for a repository. The others wait, and use what it stores.
"""

import logging
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from datetime import datetime, timedelta

from django.conf import settings as django_settings
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from agent_worker.environment import file, snapshot
from agent_worker.environment.definition import Definition
from agent_worker.errors import TreadleError
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.remote import Listing
from webapp.environments import wording
from webapp.environments.effective import (
    Effective,
    automatic_environment,
    hosts_for_repair,
    mode_of,
    replay_environment,
)
from webapp.environments.models import Automatic, AutomaticSetup, Environment
from webapp.environments.report import Origin, Report, SetupProof
from webapp.lib.db.connections import release_connection
from webapp.repos.source import IsolatedSource
from webapp.threads.environment import task_environment
from webapp.threads.models import Thread
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.sandboxes import Sandboxes
from webapp.workers.workspace.setup_cache import digest

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.5
AFTER_OUTAGE = timedelta(minutes=2)
AFTER_FAULT = timedelta(hours=1)
"""The pause after a first failed proof. Each further one in a row makes it four times as long."""


def settle_environment(sandboxes: Sandboxes, listing: Listing | None) -> Effective:
    """Brings the automatic setup up to date if it applies, and returns the task's environment.

    A new task reads the default branch. Its later turns do so only if an admin changed something or
    a failure is due another try, so that a conversation is not held up by other people's commits.
    """
    context, before = sandboxes.context, sandboxes.environment
    settings, thread = before.settings, context.thread
    mode, is_new = mode_of(settings), thread.workspace is None
    if mode in ("saved", "off"):
        return before
    if thread.is_isolated:
        return _as_of_base(sandboxes)
    conditions = _conditions(settings, mode)
    if not (is_new or _is_outdated(before, conditions)):
        return before
    try:
        listing = listing or sandboxes.source.fetch(context.stop)
    except TreadleError:  # The task has its own commit, and can go on with what is stored.
        return before
    if listing.is_empty or not listing.default_branch:
        return before
    _Examination(sandboxes, listing.resolve("")[1], conditions, may_run=mode == "automatic").run()
    environment = task_environment(thread)
    if notice := wording.notice(environment):
        context.add_notice(notice)
    return environment


def _as_of_base(sandboxes: Sandboxes) -> Effective:
    """Detects a replay's environment from its own commit, and stores nothing for the repository."""
    thread = sandboxes.context.thread
    origin, found = _find(sandboxes.source.mirror, thread.base_commit)
    report = Report(origin=origin, commit=thread.base_commit, at=thread.created_at, found=found)
    report.proof = SetupProof()  # The eval's own measurements are its proof.
    return replay_environment(thread.repository, report)


def _is_outdated(environment: Effective, conditions: str) -> bool:
    known, settings = environment.report, environment.settings
    if known is None:
        return settings.automatic == Automatic.ON
    if known.discarded or known.conditions != conditions:
        return True
    due = AutomaticSetup.objects.filter(repository=settings.repository, retry_at__lte=Now())
    return bool(known.proof and not known.proof.works and due.exists())


class _Examination:
    def __init__(
        self, sandboxes: Sandboxes, commit: str, conditions: str, *, may_run: bool
    ) -> None:
        self._sandboxes, self._context = sandboxes, sandboxes.context
        self._settings = sandboxes.environment.settings
        self._thread = sandboxes.context.thread
        self._commit, self._conditions, self._may_run = commit, conditions, may_run
        self._rows = AutomaticSetup.objects.filter(repository=self._thread.repository)

    def run(self) -> None:
        while True:
            row, _ = AutomaticSetup.objects.get_or_create(repository=self._thread.repository)
            report = self._updated(row.report)
            if not self._is_due(report, row.retry_at):
                if report != row.report:
                    self._unchanged(row).update(report_json=report.model_dump_json())
                return None
            if self._claim(row):
                return self._work(report)
            self._context.show_progress("Waiting for another task to set the repository up")
            release_connection()
            self._context.stop.sleep(WAIT_SECONDS)

    def _updated(self, known: Report | None) -> Report:
        """Returns the report for this commit. It keeps of the known one whatever still holds."""
        known = None if known and known.discarded else known
        if known and (known.commit, known.conditions) == (self._commit, self._conditions):
            return known
        mirror = self._sandboxes.source.mirror
        origin, found = _find(mirror, self._commit)
        locks = digest(snapshot.lock_files(mirror, self._commit))
        news = {"commit": self._commit, "found": found}
        news |= {"locks": locks, "conditions": self._conditions}
        if not (known and self._may_run and known.found.does_the_same_as(found)):
            return Report(origin=origin, at=timezone.now(), **news)
        if (known.locks, known.conditions) != (locks, self._conditions):
            news |= {"proof": None, "failures": 0, "repair_tried": False}
        return known.model_copy(
            update=news | {"origin": known.origin if known.repaired else origin}
        )

    def _is_due(self, report: Report, retry_at: datetime | None) -> bool:
        if report.found.is_empty or not self._may_run:
            return False
        if report.proof is None or self._sandboxes.from_scratch:
            return True
        if retry_at:
            return retry_at <= timezone.now()
        return self._can_repair(report)

    def _can_repair(self, report: Report) -> bool:
        assert report.proof
        has_model = not self._thread.model.provider.scripted
        is_ours = report.origin != "file"
        is_fault = report.proof.needs_another_script
        return has_model and is_ours and is_fault and not report.repair_tried

    def _claim(self, row: AutomaticSetup) -> bool:
        leases = Thread.objects.filter(
            repository=self._thread.repository, lease__isnull=False, lease_expires__gt=Now()
        )
        token = self._context.lease.token
        free = Q(claim=None) | Q(claim=token) | ~Q(claim__in=leases.values("lease"))
        return bool(self._unchanged(row).filter(free).update(claim=token))

    def _unchanged(self, row: AutomaticSetup) -> QuerySet[AutomaticSetup]:
        return self._rows.filter(report_json=row.report_json)

    def _work(self, report: Report) -> None:
        """Proves and repairs. If it is cut short, the claim ends with the turn's lease."""
        # Late, since most of a command's turns find the setup proved.
        from webapp.workers.workspace.trial import run_trial

        release_connection()
        self._context.add_notice(wording.beginning(report))
        proof, _ = run_trial(self._under(report), self._commit)
        report = report.model_copy(update={"proof": proof, "at": timezone.now()})
        if not report.repaired:
            report.repair_hosts = proof.hosts
        if self._can_repair(report):
            report = self._repaired(report, proof)
        assert report.proof
        report.failures = 0 if report.proof.works else report.failures + 1
        with self._context.lease.writing():
            # An admin who clicked Retry meanwhile has cleared the claim, and gets a new attempt.
            self._rows.filter(claim=self._context.lease.token).update(
                report_json=report.model_dump_json(), retry_at=self._retry_at(report), claim=None
            )

    def _retry_at(self, report: Report) -> datetime | None:
        """Returns when to try a failed setup again, if at all.

        Even a fault that looks lasting is tried again, as a server's failure can look so.
        """
        assert report.proof
        has_model = not self._thread.model.provider.scripted
        awaits_model = not (has_model or report.repair_tried or report.proof.outage)
        if report.proof.works or (awaits_model and report.origin != "file"):
            return None
        is_passing = report.proof.outage or self._can_repair(report)
        first = AFTER_OUTAGE if is_passing else AFTER_FAULT
        pause: timedelta = first * 4 ** min(report.failures - 1, 8)
        return timezone.now() + min(pause, timedelta(days=self._settings.cache_days))

    def _repaired(self, report: Report, failed: SetupProof) -> Report:
        # Late, since few of a command's turns repair a setup.
        from webapp.workers.workspace.repair import Trial, repair_setup
        from webapp.workers.workspace.trial import run_trial

        proofs: dict[str, SetupProof] = {}
        branch = self._thread.repository.default_branch
        # What the model writes is run for every task, so no other branch may have a say in it.
        source = IsolatedSource(self._thread.repository, branch, f"{self._context.lease.token}-r")

        def as_repaired(definition: Definition) -> Report:
            return report.model_copy(update={"origin": "repaired", "repaired": definition})

        def sandboxes_for(context: TurnContext, definition: Definition) -> Sandboxes:
            source.ensure(self._commit, context.stop)
            return replace(self._under(as_repaired(definition)), context=context, source=source)

        def scratch(
            context: TurnContext, definition: Definition, hosts: Collection[str]
        ) -> AbstractContextManager[Sandbox]:
            sandboxes = sandboxes_for(context, definition)
            return sandboxes.ready_for_setup(branch, self._commit, hosts, sandboxes.setup_egress())

        def try_out(
            context: TurnContext,
            candidate: Definition,
            _hosts: Collection[str],
            audit: Callable[[Sandbox], str],
        ) -> Trial:
            proof, objection = run_trial(sandboxes_for(context, candidate), self._commit, audit)
            proofs[candidate.model_dump_json()] = proof
            return Trial(proof.works and not objection, objection or proof.fault_log)

        hosts = hosts_for_repair(self._settings, report.repair_hosts)
        with closing(source):
            repaired = repair_setup(
                self._context,
                report.definition,
                failed.fault_log,
                hosts,
                scratch=scratch,
                prove=try_out,
            )
        if repaired.definition:
            report = as_repaired(repaired.definition)
            report.proof = proofs[repaired.definition.model_dump_json()]
        report.repair_tried = repaired.conclusive and not repaired.definition
        report.repair_note, report.wanted_hosts = repaired.reason, sorted(repaired.refused)
        return report

    def _under(self, report: Report) -> Sandboxes:
        return replace(self._sandboxes, environment=automatic_environment(self._settings, report))


def _find(mirror: Mirror, commit: str) -> tuple[Origin, Definition]:
    from agent_worker.environment import detection  # Slow to load, and only for a new commit.

    try:
        if written := file.read_file(mirror.path, commit):
            return "file", written
    except file.BadFile as error:
        return "file", Definition(sources=[file.PATH], missing=[str(error)])
    try:
        detected = detection.detect(detection.read_files(mirror.path, commit))
        return "detected", Definition.model_validate_json(detected.model_dump_json())
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        # Detection reads files of any shape, and a fault in it must not fail every task.
        log.exception("Detection failed")
        return "detected", Definition(missing=["Treadle could not read the project's manifests."])


def _conditions(settings: Environment, mode: str) -> str:
    parts = [mode, settings.image, settings.repository.toolchains, settings.variables]
    parts += [settings.services, settings.runtimes, django_settings.CONFIG.private_hosts]
    return digest([*parts, settings.hosts_for_setup(), settings.repair_hosts])
