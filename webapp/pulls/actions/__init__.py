"""Every change that people make to issues' tasks, pull requests and linked accounts."""

from webapp.pulls.actions.linking import unlink
from webapp.pulls.actions.publishing import (
    fix_ci,
    publish,
    run_checks,
    save_workflow,
    update_from_base,
)
from webapp.pulls.actions.start import start_from_prompt

__all__ = [
    "fix_ci",
    "publish",
    "run_checks",
    "save_workflow",
    "start_from_prompt",
    "unlink",
    "update_from_base",
]
