"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from webapp.api.schemas import Task
    from webapp.cli.backend import Backend

TASKS = "Tasks"


def complete_id(incomplete: str) -> list[tuple[str, str]]:
    from webapp.cli.backend import connect

    try:
        found = connect(apply_policy=False).tasks(archived=False, prefix=incomplete.lower())
    except Exception:  # An error would land in the line that is being typed.
        return []
    # Not the title: some shells would evaluate what others wrote.
    return [(str(task.id)[: max(8, len(incomplete))], task.outcome) for task in found]


TaskId = Annotated[
    str,
    typer.Argument(metavar="ID", help="A task's id, or how it begins.", autocompletion=complete_id),
]
ForRepository = Annotated[
    bool,
    typer.Option("--for-repository", help="Allow the hosts in all of its tasks. For admins."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, even on a terminal.")]
PatchFile = Annotated[
    Path | None,
    typer.Option("--patch", metavar="FILE", help="Write the task's whole diff, for `git apply`."),
]


def find_task(task_id: str) -> tuple["Backend", "Task"]:
    from webapp.cli.backend import connect
    from webapp.cli.tasks import find

    backend = connect()
    return backend, find(backend, task_id)
