"""Lets a saved task's run go on with the pull request that an earlier run left open.

It needs nothing of the earlier task but its branch's name, so that task may have been erased.
"""

from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.workspace.commits import commits_on
from webapp.forges.protocol import NotFound, Pull
from webapp.lib.db.prepared import any_where
from webapp.pulls.models import Publication
from webapp.pulls.tracking import note_pull
from webapp.repos.models import Repository
from webapp.saved_tasks.models import Run
from webapp.threads.models import REPAIR, Step
from webapp.workers.publishing.branch import Branch
from webapp.workers.turn.context import TurnContext

NEEDS_ZDR = (
    "This run would build on {}, which comes from a task with zero data retention. Run the saved "
    "task again, and the new task will have it too."
)


def inherit(context: TurnContext, branch: Branch) -> None:
    """Puts the series' open work into a new thread. Raises HandedBack on conflicts.

    If the forge cannot be asked, the turn fails, since going on could open a second pull request.
    """
    if branch.publication.pk or not any_where(Run, thread=context.thread):
        return
    if not Step.objects.filter(turn__thread=context.thread).exclude(cause=REPAIR).exists():
        _take_over(context, branch, has_own_work=False)


def join(context: TurnContext, branch: Branch) -> bool:
    """Moves a run's work to a pull request that another run has opened since it began.

    That happens when an old run is retried or published late. Returns whether it has moved.
    Raises HandedBack on conflicts.
    """
    thread = context.thread
    has_had_own = branch.publication.number or thread.opened_pulls
    if has_had_own or (branch.is_shared and not thread.repository.connection):
        return False
    return _take_over(context, branch, has_own_work=True)


def _take_over(context: TurnContext, branch: Branch, *, has_own_work: bool) -> bool:
    repository, own = context.thread.repository, branch.publication
    run = Run.objects.filter(thread=context.thread).first()
    for earlier in run.earlier_publications() if run else []:
        if earlier.branch == own.branch:
            continue
        context.show_progress("Looking for another run's pull request")
        pull = _open_pull(repository, earlier) if repository.connection else None
        if pull or not repository.connection:
            _continue(context, branch, earlier, pull, has_own_work=has_own_work)
        if branch.publication is not own:
            return True
    return False


def _open_pull(repository: Repository, earlier: Publication) -> Pull | None:
    forge = repository.forge()
    try:
        if earlier.number:
            pull: Pull | None = forge.pull(repository.name, earlier.number)
        else:
            pull = forge.find_pull(repository.name, earlier.branch)
    except NotFound:
        forge.repository(repository.name)  # Raises if it is Treadle's access that is gone.
        return None
    if pull:
        note_pull(earlier, pull)
    return pull if pull and pull.state == "open" else None


def _continue(
    context: TurnContext,
    branch: Branch,
    earlier: Publication,
    pull: Pull | None,
    *,
    has_own_work: bool,
) -> None:
    thread, listing = context.thread, branch.source.fetch(context.stop)
    if not (tip := listing.refs.get(f"refs/heads/{earlier.branch}")):
        return
    name, base = listing.resolve(pull.base_branch if pull else thread.branch)
    with commits_on(branch.source.mirror, None) as git:
        if not pull and git.contains(base, tip):  # Without a forge, this is how a merge shows.
            return
        tree_of_tip = git.tree_of(tip)
    what = pull.ref.as_pull if pull else f"the branch {earlier.branch}"
    if earlier.thread.zdr and not thread.zdr:
        raise TreadleError(NEEDS_ZDR.format(what))
    publication = Publication(thread=thread, branch=earlier.branch, head=tip, in_pull=tip)
    publication.inherited, publication.checks_passed = True, earlier.checks_passed
    publication.approved = branch.publication.approved
    if pull:
        publication.number, publication.sign, publication.url = pull.number, pull.sign, pull.url
        publication.target, publication.due_at = name, timezone.now()
    notice = (
        f"An earlier run left {what} open. Its changes, with any that people have pushed there, "
        f"are in the workspace on top of {name}. Keep them, and add only what is still to do."
    )
    if has_own_work:
        notice = f"Another run has {what} open, so this one's changes go there too."
    branch.take_over(publication, name, base, notice)
    assert thread.checkpoint
    with context.lease.writing():
        publication.change(inherited_tree=tree_of_tip if has_own_work else thread.checkpoint.tree)
        if pull:
            note_pull(publication, pull)
