"""Reports on a task with several attempts, and finds the attempt that a person means."""

from agent_worker.errors import TreadleError
from webapp.api.schemas import Attempt, Task
from webapp.cli.backend import Backend
from webapp.cli.progress import print_question
from webapp.cli.terminal import tell


def pick(backend: Backend, task: Task, number: int | None) -> Task:
    """Picks the attempt with this number, or the one whose id was given. Returns the whole task."""
    if task.attempts and number is None and not task.attempt_of:
        raise TreadleError(f"Say which attempt, from 1 to {len(task.attempts)}: {_pick(task)}")
    return backend.pick(task, number)


def require_pick(task: Task) -> None:
    """Refuses a command that is about one attempt's work, while the task has no pick."""
    if task.awaits_pick and not task.receipt:
        raise TreadleError(
            f"This task has {len(task.attempts)} attempts, and none is picked yet. Pick one with "
            f"`{_pick(task)}`, or name an attempt: "
            f"{', '.join(each.short_id for each in task.attempts)}."
        )


def summary(task: Task) -> dict[str, object]:
    """Returns what `--json` adds for a task with several attempts."""
    if not task.attempts:
        return {}
    return task.model_dump(mode="json", include={"attempts", "attempt_of"})


def advise(task: Task) -> bool:
    """Says what can be done next if the usual advice does not hold, and returns whether it did."""
    own = next((each for each in task.attempts if each.id == task.id), None)
    if own and not (own.picked or task.under_way):
        whole = str(task.attempt_of)[:8]
        tell(f"Attempt {own.number} reads {own.outcome_label!r}, and is not picked.", "yellow")
        tell(f"For the whole task: treadle wait {whole}", "dim")
        return True
    if not task.awaits_pick:
        return False
    for each in task.attempts:
        _tell_need(each)
    if task.outcome == "unpicked":
        tell(f"Compare the attempts at {task.url}\nThen pick one: {_pick(task)}", "yellow")
    elif task.status in ("failed", "cancelled"):
        tell(f"No attempt has finished. To go on with one, pick it: {_pick(task)}", "yellow")
    return True


def _tell_need(attempt: Attempt) -> None:
    name = attempt.short_id
    if attempt.error:
        tell(f"Attempt {attempt.number}: {attempt.error}", "red")
    if attempt.question:
        tell(f"Attempt {attempt.number} waits.", "yellow")
        print_question(attempt.question)
        refusal = "cancel" if attempt.question.pause else "deny"
        tell(f"Answer with `treadle approve {name}` or `treadle {refusal} {name}`.", "yellow")


def _pick(task: Task) -> str:
    return f"treadle pick {task.short_id} N"
