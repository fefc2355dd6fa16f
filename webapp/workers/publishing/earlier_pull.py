"""Lets a saved task's run go on with the pull request that an earlier run left open.

It needs nothing of the earlier task but its branch's name, so that task may have been erased.
"""

from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.workspace.commits import commits_on
from agent_worker.workspace.remote import Listing
from webapp.forges.protocol import NotFound, Pull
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
    thread = context.thread
    if branch.publication.pk or not (run := Run.objects.filter(thread=thread).first()):
        return
    has_begun = Step.objects.filter(turn__thread=thread).exclude(cause=REPAIR).exists()
    if has_begun or not (candidates := run.earlier_publications()):
        return
    context.show_progress("Looking for an earlier run's pull request")
    repository, listing = thread.repository, branch.source.fetch(context.stop)
    for earlier in candidates:
        pull = _open_pull(repository, earlier) if repository.connection else None
        if pull or not repository.connection:
            _continue(context, branch, earlier, pull, listing)
        if branch.publication.pk:
            return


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
    context: TurnContext, branch: Branch, earlier: Publication, pull: Pull | None, listing: Listing
) -> None:
    thread = context.thread
    if not (tip := listing.refs.get(f"refs/heads/{earlier.branch}")):
        return
    name, base = listing.resolve(pull.base_branch if pull else thread.branch)
    with commits_on(branch.source.mirror, None) as git:
        if not pull and git.contains(base, tip):  # Without a forge, this is how a merge shows.
            return
    what = pull.ref.as_pull if pull else f"the branch {earlier.branch}"
    if earlier.thread.zdr and not thread.zdr:
        raise TreadleError(NEEDS_ZDR.format(what))
    publication = Publication(thread=thread, branch=earlier.branch, head=tip, in_pull=tip)
    publication.inherited, publication.checks_passed = True, earlier.checks_passed
    if pull:
        publication.number, publication.sign, publication.url = pull.number, pull.sign, pull.url
        publication.target, publication.due_at = name, timezone.now()
    notice = (
        f"An earlier run left {what} open. Its changes, with any that people have pushed there, "
        f"are in the workspace on top of {name}. Keep them, and add only what is still to do."
    )
    branch.take_over(publication, name, base, notice)
    assert thread.checkpoint
    with context.lease.writing():
        publication.change(inherited_tree=thread.checkpoint.tree)
        if pull:
            note_pull(publication, pull)
