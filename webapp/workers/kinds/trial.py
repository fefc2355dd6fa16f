"""A trial of an environment: runs its setup without the cache, its checks and its dev server."""

from contextlib import closing

from agent_worker.errors import TreadleError
from agent_worker.proof.screenshots import Side
from webapp.environments import wording
from webapp.environments.effective import Effective
from webapp.workers.publishing.screenshots import ScreenshotRuns
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.scripts import run_check
from webapp.workers.workspace.setup_cache import ScriptFailed
from webapp.workers.workspace.workspace import Workspace, find_workspace

NOTHING_TO_TRY = (
    "There is nothing to try. Give the environment a script or a check, or turn its automatic "
    "setup on."
)


def run(context: TurnContext) -> str:
    with closing(find_workspace(context, from_scratch=True)) as workspace:
        environment = workspace.settle()
        # Settling an automatic environment is its trial.
        if environment.is_automatic or wording.missing(environment):
            passed = _proved(environment)
        elif _has_something_to_try(environment):
            passed = _run_checks(context, workspace)
        else:
            raise TreadleError(NOTHING_TO_TRY)
    fault = ""
    if environment.definition.dev_server:
        fault = _fault_of(context, ScreenshotRuns(context, environment, workspace.source).of_base())
    if failed := passed.count(False):
        raise TreadleError(f"{failed} of {len(passed)} checks failed. Their output is above.")
    if fault:
        raise TreadleError(fault)
    return ""


def _has_something_to_try(environment: Effective) -> bool:
    scripts = environment.setup_script or environment.resume_script
    others = environment.checks or environment.definition.dev_server or environment.settings.image
    return bool(scripts or others)


def _fault_of(context: TurnContext, side: Side) -> str:
    """Notes how the dev server and each page fared. Returns what fails the trial, or ""."""
    if side.output:
        context.add_notice(f"The dev server printed:\n{side.output}")
    for url, shot in side.shots.items():
        context.add_notice(f"{url}: {shot.remark or 'It loads.'}")
    if failed := sum(bool(shot.error) for shot in side.shots.values()):
        return f"{failed} of {len(side.shots)} pages gave an error."
    return side.problem


def _proved(environment: Effective) -> list[bool]:
    proof = environment.report.proof if environment.report else None
    if proof is None or not proof.works:
        raise TreadleError(" ".join(wording.missing(environment)))
    return [each.verdict == "passed" for each in proof.checks]


def _run_checks(context: TurnContext, workspace: Workspace) -> list[bool]:
    try:
        workspace.open()
        context.mark_running()
        workspace.sandbox.set_rights(context.journal.rules().rights)
        workspace.run_due_scripts([])
    except ScriptFailed as error:  # Its own message is for a task, which has a model and Retry.
        raise TreadleError(f"The environment's {error.script} failed. Its log is above.") from None
    checks = workspace.setup.environment.checks
    return [run_check(context, workspace.sandbox, each).outcome == "ok" for each in checks]
