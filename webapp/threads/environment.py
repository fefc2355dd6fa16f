"""Lets a task keep the automatic environment that fits its base commit.

The repository's environment follows the default branch, and may come to name files and folders
that an earlier task's checkout lacks.
"""

from pydantic import BaseModel

from webapp.environments.effective import Effective, effective_environment, replay_environment
from webapp.environments.report import Report
from webapp.threads.models import Thread


class _Kept(BaseModel):
    base_commit: str
    report: Report


def task_environment(thread: Thread) -> Effective:
    kept = _kept(thread)
    fits = kept and kept.base_commit == thread.base_commit
    choose = replay_environment if thread.is_isolated else effective_environment
    return choose(thread.repository, kept.report if kept and fits else None)


def keep_environment(thread: Thread, environment: Effective) -> bool:
    """Puts a working automatic environment on the thread. Says whether that needs saving."""
    report = environment.report
    if not (environment.is_automatic and report and report.proof and report.proof.works):
        return False
    checks = [each.model_copy(update={"tail": ""}) for each in report.proof.checks]
    brief = report.model_copy(update={"proof": report.proof.model_copy(update={"checks": checks})})
    new = _Kept(base_commit=thread.base_commit, report=brief)
    if new == _kept(thread):
        return False
    thread.sealed_environment = thread.key.seal(new.model_dump_json())
    return True


def _kept(thread: Thread) -> _Kept | None:
    sealed = thread.sealed_environment
    return _Kept.model_validate_json(thread.key.open(sealed)) if sealed else None
