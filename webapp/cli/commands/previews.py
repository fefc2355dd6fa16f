"""The `treadle previews` command."""

import typer

from webapp.cli.commands.options import TASKS, AsJson, TaskId, find_task
from webapp.cli.terminal import put, report_errors, tell

app = typer.Typer()


@app.command(rich_help_panel=TASKS)
def previews(task_id: TaskId, as_json: AsJson = False) -> None:
    """List the ports that listen in a task's sandbox, with the address that opens each."""
    with report_errors(as_json):
        backend, task = find_task(task_id)
        found = backend.previews(task)
    if as_json:
        return print(found.model_dump_json())
    for each in found.items:
        put(f"{each.port:<5}  {each.url}")
    if not found.items:
        tell("Nothing listens in this task's sandbox, or it has none.")
    return None
