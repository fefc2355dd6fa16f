"""The commands that bring a task's changes into the checkout or to a pull request."""

import typer

from agent_worker.errors import TreadleError
from webapp.api.schemas import Publication, Task
from webapp.cli.applying import Applied, apply_patch
from webapp.cli.attempts import require_pick
from webapp.cli.backend import Backend
from webapp.cli.checkout import current_checkout, git, remotes_of
from webapp.cli.patches import DoesNotApply, Patch
from webapp.cli.progress import follow
from webapp.cli.reapplying import Record
from webapp.cli.results import UNRECORDED, tell_unfinished
from webapp.cli.tasks import refuse_if_erased
from webapp.cli.terminal import put, tell
from webapp.repos.identity import same_repository


def apply(backend: Backend, task: Task) -> None:
    root = current_checkout(
        "This folder is in no git checkout. Go to one of the task's repository."
    )
    refuse_if_erased(task)
    require_pick(task)
    if task.active:
        raise TreadleError(f"The task is still {task.status}. Run: treadle wait {task.short_id}")
    base = task.base_commit
    lacks_base = bool(base and git(root, "cat-file", "-e", f"{base}^{{commit}}").returncode)
    url = task.repository.url
    addresses = (str(root), *remotes_of(root))
    is_ours = any(same_repository(url, each, port_may_be_missing=True) for each in addresses)
    if lacks_base and not is_ours:
        raise TreadleError(
            f"{root} is not a checkout of {task.repository.name}: it has neither its address nor "
            f"the task's base commit. `treadle wait {task.short_id} --patch FILE` writes the diff."
        )
    _warn_of_unrecorded_work(task)
    patch, record = backend.patch(task), Record(root, task)
    try:
        applied = apply_patch(root, Patch.read(patch, base or ""), record.read(backend))
    except DoesNotApply as error:
        remedy = "Run `git fetch` for a three-way merge" if lacks_base else "Fix those files"
        if base:
            remedy += f", or apply it on its base: git switch -c task-{task.short_id} {base}"
        raise TreadleError(
            f"The diff does not apply, and nothing was changed.\n{error}\n{remedy}"
        ) from None
    record.write(base or "", patch)
    _report(task, applied, has_changes=bool(patch))


def _report(task: Task, applied: Applied, *, has_changes: bool) -> None:
    for note in [*applied.notes, *(each.message for each in task.left_out)]:
        tell(note, "yellow")
    if not (applied.changed or has_changes):
        return tell("The diff is empty." if task.left_out else "The task has changed nothing.")
    if not applied.changed:
        return tell("This checkout has the task's changes already.")
    for name in applied.changed:
        put(f"{'conflict' if name in applied.conflicts else 'applied':<9} {name}")
    if applied.before:
        undo = f"git restore --source={applied.before[:12]} -- FILE"
        tell(f"Merged with your version. To get a file of yours back: {undo}", "dim")
    if applied.conflicts:
        raise TreadleError("Resolve the conflicts: text has markers, and a binary file is yours.")
    return tell(f"Nothing is {'' if applied.notes else 'staged or '}committed.", "dim")


def _warn_of_unrecorded_work(task: Task) -> None:
    if task.unrecorded_work and not task.changes.files:
        raise TreadleError(f"{UNRECORDED} {task.error or ''}".strip())
    if task.unrecorded_work:
        tell(UNRECORDED, "yellow")


def open_pull_request(backend: Backend, task: Task, approve: str) -> None:
    """Publishes any unpublished changes, and prints the pull request's address or the branch."""
    refuse_if_erased(task)
    require_pick(task)
    state = backend.publication(task)
    if task.under_way or not state.up_to_date or state.problem:
        task = backend.publish(task, approve)
        with backend.watch(task) as watch:
            task = follow(backend, task, watch, started_here=True)
        state = backend.publication(task)
        if task.active:
            tell_unfinished(task)
        elif state.held:
            tell(f"To approve them: treadle pr {task.short_id} --approve {state.held}", "yellow")
        if task.status != "completed" or state.problem:
            raise typer.Exit(1)
    _print_publication(state)


def _print_publication(state: Publication) -> None:
    if (pull := state.pull_request) is None:
        tell(f"The changes are on this branch, without a pull request into {state.base_branch}:")
        return put(state.branch)
    standing = "a draft" if pull.draft and pull.state == "open" else pull.state
    kind = "Merge request !" if "/-/merge_requests/" in pull.url else "Pull request #"
    tell(f"{kind}{pull.number} is {standing}.", "dim")
    for job in pull.ci:
        tell(f"CI {job.state}: {job.name}", "red" if job.state == "failed" else "dim")
    return put(pull.url)
