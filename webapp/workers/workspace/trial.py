"""Tries an environment: sets it up on a commit, then runs its checks in a clean sandbox."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

from agent_worker.environment.check_output import BLIND, REMARK, is_outage
from agent_worker.environment.repair.audit import blind_checks
from agent_worker.environment.snapshot import unpack
from agent_worker.errors import TreadleError
from agent_worker.sandbox.protocol import Rights, Sandbox
from webapp.environments.models import CachedSetup
from webapp.environments.report import CheckProof, SetupProof
from webapp.lib import disk
from webapp.workers.workspace.sandboxes import Sandboxes
from webapp.workers.workspace.scripts import finding_of, run_check, tail_of
from webapp.workers.workspace.setup import resume
from webapp.workers.workspace.setup_cache import ScriptFailed, SetupCache

PROOF_SECONDS = 120
"""For all of the checks together. A task waits for them, and they need only start."""
LEAST_SECONDS = 30
"""For each check, however many there are."""


def run_trial(
    sandboxes: Sandboxes, commit: str, audit: Callable[[Sandbox], str] = lambda _: ""
) -> tuple[SetupProof, str]:
    """Returns the proof and, if the checks started, what `audit` then said of their sandbox.

    From scratch, it uses no cached setup and lets the checks finish, since no agent waits for it.
    """
    sandboxes = replace(sandboxes, environment=replace(sandboxes.environment, agent_secrets={}))
    context, environment = sandboxes.context, sandboxes.environment
    cache = SetupCache(sandboxes, context.thread.repository.default_branch, commit)
    # A host that has no sandbox at all is no fault of the repository's.
    sandboxes.backend.prepare(environment.settings.image, context.stop)
    try:
        cached = None
        if environment.setup_script:
            cached = (None if sandboxes.from_scratch else cache.find()) or cache.make()
        return _try_on(sandboxes, commit, cached, audit)
    except ScriptFailed as failure:
        log, hosts = tail_of(failure.output), failure.hosts
        return SetupProof(failed_script="setup", log=log, outage=is_outage(log), hosts=hosts), ""
    except TreadleError as error:
        if disk.as_full_disk(error):
            raise
        return SetupProof(
            failed_script="setup", log=context.masker.mask(str(error)), outage=True
        ), ""


def _try_on(
    sandboxes: Sandboxes, commit: str, cached: CachedSetup | None, audit: Callable[[Sandbox], str]
) -> tuple[SetupProof, str]:
    context, environment = sandboxes.context, sandboxes.environment
    branch = context.thread.repository.default_branch
    name, path = (cached.name, cached.path) if cached else ("", "")
    proof = SetupProof(hosts=cached.hosts, provided=cached.provided) if cached else SetupProof()
    context.show_progress("Trying the checks on the default branch")
    with (
        sandboxes.scratch_name() as scratch,
        closing(sandboxes.for_agent(scratch, name, path, note_hosts=False)) as sandbox,
    ):
        sandboxes.source.check_out(sandbox, branch, commit, None, context.stop)
        if name:
            unpack(sandbox, context.stop)
        sandbox.set_rights(Rights(hosts=frozenset(environment.settings.hosts_for_agent())))
        resumed = resume(context, environment, sandbox) if environment.resume_script else None
        if resumed and resumed.outcome != "ok":
            proof.failed_script, proof.log = "resume", tail_of(resumed.output)
        else:
            proof.checks = list(_run_checks(sandboxes, sandbox))
            _mark_blind(sandboxes, sandbox, proof)
        return proof, audit(sandbox) if proof.works else ""


def _mark_blind(sandboxes: Sandboxes, sandbox: Sandbox, proof: SetupProof) -> None:
    """Leaves a team's own file alone, since its checks need not be about source files."""
    environment = sandboxes.environment
    pairs = zip(environment.checks, proof.checks, strict=True)
    passed = {check.command: proved for check, proved in pairs if proved.verdict == "passed"}
    if passed and environment.setup_script and environment.origin != "file":
        for command in blind_checks(sandbox, list(passed), sandboxes.context.stop):
            passed[command].verdict, passed[command].reason = "blind", BLIND


def _run_checks(sandboxes: Sandboxes, sandbox: Sandbox) -> Iterator[CheckProof]:
    context, checks = sandboxes.context, sandboxes.environment.checks
    for check in checks:
        share = max(PROOF_SECONDS / len(checks), LEAST_SECONDS)
        seconds = check.seconds if sandboxes.from_scratch else min(check.seconds, share)
        ran = run_check(context, sandbox, check._replace(seconds=seconds), REMARK)
        verdict, reason = finding_of(ran)
        yield CheckProof(
            command=context.masker.mask(check.command),
            verdict=verdict,
            reason=reason,
            tail=tail_of(ran.output),
            seconds=ran.seconds or 0,
        )
