"""Prints how a task's attempts compare."""

from rich.table import Table

from webapp.api.schemas import Task
from webapp.cli.backend import Backend
from webapp.cli.progress import follow
from webapp.cli.terminal import console, inert, put
from webapp.comparisons.reasons import price
from webapp.comparisons.schemas import Comparison


def report(backend: Backend, task: Task, *, again: bool, as_json: bool) -> None:
    if again:
        backend.compare_again(task)
        [whole] = backend.tasks(archived=None, prefix=str(task.attempt_of or task.id))
        with backend.watch(whole) as watch:
            follow(backend, whole, watch, started_here=True)
    if as_json:
        print(backend.comparison(task).model_dump_json(), flush=True)
    else:
        show(backend.comparison(task))


def show(comparison: Comparison) -> None:
    headings = ("RANK", "N", "ID", "MODEL", "STATUS", "CHANGES", "COST", "TIME")
    table = Table(*headings, box=None, pad_edge=False)
    for each in comparison.best_first:
        row = (
            str(each.rank or "-"),
            str(each.number),
            str(each.id)[:8],
            each.model,
            each.outcome_label,
            f"+{each.added} -{each.removed}" if each.files else "none",
            "no price" if each.cost is None else price(each.cost),
            f"{each.seconds:.0f} s",
        )
        table.add_row(*map(inert, row))
    console(stderr=False).print(table)
    put(f"\n{comparison.summary}", "bold")
    for each in comparison.best_first:
        if said := each.findings or (each.proof and each.proof.headline):
            reason = "" if each.rank == 1 else each.reason
            put(f"Attempt {each.number}: {said} {reason}".strip())
    for note in comparison.notes:
        put(note, "dim")
    if comparison.picked:
        put(f"{comparison.picked_by} picked attempt {comparison.picked}.")
