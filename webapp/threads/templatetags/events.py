"""Filters that put the state of a transcript's event into words."""

from django import template

from agent_worker.environment.check_output import is_for_comparison
from agent_worker.events import Approval, CallFinished, CallStarted, PlanStep
from webapp.threads.templatetags.text import duration

register = template.Library()

_VERBS = {
    "shell": "$",
    "exec_command": "$",
    "script": "Environment",
    "check": "Check",
    "report_finding": "Finding",
    "resolve_finding": "Closed",
    "read_diff": "Read",
    "reproduction": "Reproduction",
    "try_setup": "Try",
    "read_file": "Read",
    "browser": "Browser",
    "view_image": "Viewed",
    "write_stdin": "Terminal",
}
_DECISIONS = {
    "once": "allowed this once",
    "thread": "allowed this for the task",
    "repository": "allowed this, and its hosts for the repository",
    "denied": "denied this",
}
_STEP_STATUSES = {"pending": "To do", "in_progress": "In progress", "completed": "Done"}


@register.filter
def call_verb(call: CallStarted | CallFinished) -> str:
    return _VERBS.get(call.tool, "Tool")


@register.filter
def call_classes(call: CallStarted | CallFinished) -> str:
    """Returns the CSS classes for a call's outcome and, if the page sets it apart, its kind."""
    outcome = call.outcome if isinstance(call, CallFinished) else "started"
    if is_for_comparison(call):
        return f"{outcome} check comparison"
    return f"{outcome} {call.tool}" if call.tool in ("check", "script", "read_file") else outcome


@register.filter
def ending_and_time(call: CallStarted | CallFinished) -> str:
    took = duration(call.seconds) if isinstance(call, CallFinished) and call.seconds >= 1 else ""
    return " · ".join(filter(None, (call_ending(call), took)))


def call_ending(call: CallStarted | CallFinished) -> str:
    """Says how a call ended. A plain success needs no words."""
    if isinstance(call, CallStarted):
        return "running"
    if call.outcome == "timed_out":
        return "timed out"
    if call.exit_code is not None:
        return f"exit {call.exit_code}"
    if call.outcome == "ok":
        return "left running" if call.tool == "exec_command" else ""
    if call.outcome == "interrupted" and call.output.startswith("Not run"):
        return "not run"
    return call.outcome


@register.filter
def starts_open(call: CallStarted | CallFinished) -> bool:
    """Tells whether the output shows without a click, as that of a failed script or check does."""
    if isinstance(call, CallStarted):
        return False
    if call.tool == "script":
        return bool(call.exit_code)
    return call.tool == "check" and call.outcome != "ok" and not is_for_comparison(call)


@register.filter
def approval_heading(approval: Approval) -> str:
    if not approval.decision:
        return "Allow this?"
    if approval.decision in _DECISIONS:
        return f"{approval.decided_by} {_DECISIONS[approval.decision]}"
    return "Not answered, and not run"


@register.filter
def step_status(step: PlanStep) -> str:
    return _STEP_STATUSES[step.status]
