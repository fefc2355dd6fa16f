"""Every change that people make to threads, whether by page, API or command line."""

from webapp.threads.actions.attempts import pick, retry_task, stop_task
from webapp.threads.actions.guards import locked_for, require_picked
from webapp.threads.actions.hosts import allow_host, decide, why_not_for_repository
from webapp.threads.actions.messages import MAX_IMAGES
from webapp.threads.actions.sandboxes import end_sandbox, open_sandbox
from webapp.threads.actions.start import (
    TITLE_CHARACTERS,
    start_sample,
    start_thread,
    try_environment,
)
from webapp.threads.actions.steer import (
    carry_out_plan,
    change_rules,
    compact_thread,
    retry_turn,
    send_message,
    stop_turn,
)

__all__ = [
    "MAX_IMAGES",
    "TITLE_CHARACTERS",
    "allow_host",
    "carry_out_plan",
    "change_rules",
    "compact_thread",
    "decide",
    "end_sandbox",
    "locked_for",
    "open_sandbox",
    "pick",
    "require_picked",
    "retry_task",
    "retry_turn",
    "send_message",
    "start_sample",
    "start_thread",
    "stop_task",
    "stop_turn",
    "try_environment",
    "why_not_for_repository",
]
