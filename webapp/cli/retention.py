"""The commands that close and erase tasks."""

from webapp.api.schemas import Task
from webapp.cli.backend import Backend
from webapp.cli.terminal import confirm, put, tell


def erase(backend: Backend, task: Task, *, ask: bool) -> None:
    if ask and not task.receipt:
        confirm(f"Erase “{task.title}” for good?")
    _print_receipt(backend.erase(task))


def archive(backend: Backend, task: Task, *, ask: bool) -> None:
    if ask and task.erased_on_close and not task.receipt:
        confirm(f"Archiving erases “{task.title}” for good. Go on?")
    if (closed := backend.archive(task)).archived:
        tell("The task is archived. `treadle list --archived` shows it.")
    else:
        _print_receipt(closed)


def unarchive(backend: Backend, task: Task) -> None:
    backend.unarchive(task)
    tell("The task is on the list.")


def _print_receipt(task: Task) -> None:
    receipt = task.receipt
    assert receipt is not None
    eraser = receipt.erased_by or "the team's policy"
    cost = "under $0.01" if 0 < task.cost < 0.005 else f"${task.cost:,.2f}"
    lines = {
        "Task": task.id,
        "Erased": f"{receipt.erased_at:%Y-%m-%d %H:%M} UTC, by {eraser}",
        "Started": f"{task.created_at:%Y-%m-%d %H:%M} UTC, by {task.created_by}",
        "Repository": task.repository.name,
        "Model": ", ".join(each.name for each in receipt.models) or task.model.name,
        "Cost": f"{cost} for {task.usage.input_tokens + task.usage.output_tokens:,} tokens",
        "Flags": ", ".join(receipt.flags).replace("_", " ") or "none",
        "Base commit": task.base_commit or "none",
        "Pushed": " ".join(receipt.pushed) or "nothing",
    }
    if receipt.forks:
        forks = " ".join(str(each)[:8] for each in receipt.forks)
        lines["Forks"] = f"{forks} (not erased, and each holds a copy of part of this task)"
    for name, value in lines.items():
        put(f"{name:<12} {value}")
