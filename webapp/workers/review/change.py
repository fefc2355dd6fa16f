"""Brings a round's commits to this host, and opens fresh sandboxes on them."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from django.utils.functional import cached_property

from agent_worker.errors import TreadleError
from agent_worker.prompt.project import Project, read_project
from agent_worker.review.diff import Versions, files_between
from agent_worker.workspace.checkpoint import Checkpoint, State
from agent_worker.workspace.commits import Commits, commits_on
from agent_worker.workspace.diff import FileDiff
from agent_worker.workspace.git import GitError, git
from agent_worker.workspace.recording import write_pack
from webapp.environments.effective import Effective
from webapp.repos.source import Source
from webapp.reviews.models import Round
from webapp.threads.environment import keep_environment, task_environment
from webapp.workers.publishing.runner import CheckRunner, Pieces
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.automatic import settle_environment
from webapp.workers.workspace.backend import get_backend
from webapp.workers.workspace.sandboxes import Sandboxes


@dataclass
class ReviewedChange:
    """The thread's base commit is the merge base, and the head is laid over it like a checkpoint.

    So the cached setup is made from the base branch's code, and never from the change's.
    """

    context: TurnContext
    round: Round
    source: Source
    environment: Effective
    git: Commits
    head_files: Checkpoint

    @property
    def versions(self) -> Versions:
        return Versions(self.round.base, self.round.head)

    @cached_property
    def files(self) -> list[FileDiff]:
        return files_between(self.git, *self.versions)

    def runner(self) -> CheckRunner:
        return CheckRunner(self.context, self.environment, self.source)

    def instructions(self) -> Project:
        """Reads the repository's instruction files from a checkout of the base branch."""
        context, commit = self.context, self.round.base_tip
        sandboxes = Sandboxes(context, self.environment, get_backend(), self.source)
        with sandboxes.scratch_name() as name, closing(sandboxes.for_agent(name, "", "")) as box:
            self.source.check_out(box, context.thread.branch, commit, None, context.stop)
            return read_project(box, context.journal.rules().folder, context.masker.mask)

    def has_commits_of(self, earlier: Round) -> bool:
        """Tries to get an earlier round's commits, which a force-push may have taken away."""
        try:
            self.source.ensure(earlier.base, self.context.stop)
            _bring(self.context, self.source, self.git, earlier)
        except GitError:
            return False
        return True


@contextmanager
def open_change(context: TurnContext, current: Round) -> Iterator[ReviewedChange]:
    thread, source = context.thread, Source(context.thread.repository)
    context.show_progress("Fetching the repository")
    listing = None
    if not current.base_tip:
        listing = source.fetch(context.stop)
        if current.base and current.base_branch not in listing.branches:
            current.base_tip = current.base  # A checkout may know it only as a remote's branch.
        else:
            current.base_branch, current.base_tip = listing.resolve(current.base_branch)
    for commit in (current.base_tip, current.base):
        source.ensure(commit, context.stop)
    with commits_on(source.mirror, None) as commits, tempfile.TemporaryFile() as pack:
        _bring(context, source, commits, current)
        current.base = current.base or commits.merge_base(current.base_tip, current.head)
        if not current.base:
            raise TreadleError(f"The change has no history in common with {current.base_branch}.")
        if commits.contains(current.base_tip, current.head):  # It has the change's instructions.
            current.base_tip = current.base
        thread.base_commit = current.base
        if thread.code_review.task_id is None and not thread.is_on_a_fork:
            thread.branch = current.base_branch
        with context.lease.writing():
            current.store()
            thread.save(update_fields=["base_commit", "branch"])
        sandboxes = Sandboxes(context, task_environment(thread), get_backend(), source)
        environment = sandboxes.environment
        if not current.finished_at:
            environment = settle_environment(sandboxes, listing)
        if keep_environment(thread, environment):
            context.lease.update(sealed_environment=thread.sealed_environment)
        state = State(tree=commits.tree_of(current.head))
        write_pack(commits.folder, state, current.base, pack)
        files = Checkpoint(state, [Pieces(pack)])
        yield ReviewedChange(context, current, source, environment, commits, files)


def _bring(context: TurnContext, source: Source, commits: Commits, wanted: Round) -> None:
    """Fetches the commits that a round reviews.

    Uploaded commits are content, so they go into the throwaway repository and not the mirror.
    """
    if not wanted.is_uploaded:
        source.mirror.fetch_commit(context.thread.repository.remote(), wanted.head, context.stop)
        return
    pack = context.thread.read_file(wanted.pack_file)
    try:
        git(commits.folder, "index-pack", "--stdin", "--strict", stdin=pack, timeout=300)
        commits.tree_of(wanted.head)
    except GitError as error:
        raise GitError(
            f"The commits do not fit onto the repository's remote ({error}). Run `git fetch`, and "
            "ask again. If the base branch has unpushed commits, name its remote one as the base."
        ) from None
