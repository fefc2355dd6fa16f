"""A trial of an environment: runs its setup without the cache, then its checks, with no model."""

from contextlib import closing

from agent_worker.errors import TreadleError
from webapp.environments import wording
from webapp.environments.effective import Effective
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.scripts import run_check
from webapp.workers.workspace.workspace import Workspace, find_workspace


def run(context: TurnContext) -> str:
    with closing(find_workspace(context, use_cached_setup=False)) as workspace:
        environment = workspace.settle()
        # Settling an automatic environment is its trial.
        is_tried = environment.is_automatic or wording.missing(environment)
        passed = _proved(environment) if is_tried else _run_checks(context, workspace)
    if failed := passed.count(False):
        raise TreadleError(f"{failed} of {len(passed)} checks failed. Their output is above.")
    return ""


def _proved(environment: Effective) -> list[bool]:
    proof = environment.report.proof if environment.report else None
    if proof is None or not proof.works:
        raise TreadleError(" ".join(wording.missing(environment)))
    return [each.verdict == "passed" for each in proof.checks]


def _run_checks(context: TurnContext, workspace: Workspace) -> list[bool]:
    workspace.open()
    context.mark_running()
    workspace.sandbox.set_rights(context.journal.rules().rights)
    workspace.run_due_scripts([])
    checks = workspace.setup.environment.checks
    return [run_check(context, workspace.sandbox, each).outcome == "ok" for each in checks]
