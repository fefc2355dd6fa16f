"""Keeps a thread's work on top of what others have pushed."""

import uuid
from contextlib import suppress

from agent_worker.errors import TreadleError
from agent_worker.workspace.checkpoint import State
from agent_worker.workspace.commits import Commits, commits_on
from agent_worker.workspace.git import GitError
from agent_worker.workspace.merging import merged_state
from agent_worker.workspace.parts import name_some
from agent_worker.workspace.remote import Overtaken, Remote
from webapp.forges.protocol import Pull
from webapp.pulls import prompts
from webapp.pulls.models import Publication, next_publication, workflow_of
from webapp.pulls.tracking import note_pull
from webapp.repos.source import Source
from webapp.saved_tasks.models import Run
from webapp.threads import record
from webapp.workers.kept.turns import end_before_merge
from webapp.workers.publishing import committing, forks
from webapp.workers.publishing.signing import as_published
from webapp.workers.turn.context import HandedBack, TurnContext
from webapp.workers.workspace import checkpoints


class Branch:
    """A thread's branch on the remote.

    With `may_replace_closed`, a closed pull request is replaced if a person has asked for that.
    """

    def __init__(
        self, context: TurnContext, publication: Publication, *, may_replace_closed: bool = False
    ) -> None:
        self._context, self._lease, self._thread = context, context.lease, context.thread
        self._may_replace_closed = may_replace_closed
        self.source = Source(self._thread.repository)
        self.publication = publication
        self.merge_notices: list[str] = []
        """What the model must be told about the merges that this object has made."""
        self.base_tip = ""
        """The base branch's newest commit at the last `catch_up`."""
        self._pull: Pull | None = None
        self._unseen = ""
        """A fork's newest commit, if the last `catch_up` had to leave it out."""

    @property
    def is_shared(self) -> bool:
        """Says whether the remote has the branch, or may have it after an unconfirmed push."""
        publication = self.publication
        return bool(publication.head or publication.adopted or committing.unconfirmed(self._thread))

    @property
    def is_rejected(self) -> bool:
        """Says whether its pull request is closed, and this turn was not asked to replace it."""
        replaces = self.publication.replace and self._may_replace_closed
        return self.publication.state == "closed" and not replaces

    def remote(self) -> Remote:
        """Returns the remote that has the branch. Raises TreadleError if a fork is closed to it."""
        if self._unseen:
            raise TreadleError(forks.UNSEEN.format(self._unseen))
        if self.publication.from_fork:
            return forks.fork_remote(self.publication, self._pull)
        return self._thread.repository.remote()

    def publishes_automatically(self) -> bool:
        """Says whether changes are pushed unasked: after a push, or for an issue or saved task."""
        if self.publication.pushed_at or Run.objects.filter(thread=self._thread, publish=True):
            return True
        repository = self._thread.repository
        from_issue = repository.connection_id and self._thread.status_comments.exists()
        return bool(from_issue and workflow_of(repository).publish_issues)

    def find_base(self) -> None:
        """Gives work that began in an empty repository a base. Raises HandedBack on conflicts.

        A forge makes the first branch that it gets the default one, and a pull request needs a
        branch to go into. So an empty commit starts the base branch, unless someone else has.
        """
        repository, stop = self._thread.repository, self._context.stop
        remote, name = repository.remote(), self._thread.branch
        is_default = name == repository.default_branch
        listing = self.source.fetch(stop)
        if not listing.is_empty:
            name, tip = listing.resolve(name if name in listing.branches else "")
            notice = f"The repository is no longer empty. Merged {name} in, up to {tip[:10]}."
        elif remote.is_local:  # Its HEAD stays as it is, and may be someone's checkout.
            return
        else:
            if repository.connection and is_default:
                name = repository.forge().default_branch(repository.name) or name
            self._lease.check()
            with commits_on(self.source.mirror, None) as git:
                tip = git.commit(git.tree_of(""), [], "Start the repository\n")
                tip = as_published(self._context, git, tip)
                remote.push(git.folder, tip, name, stop)
            self.source.fetch(stop)
            notice = f"The repository was empty, so Treadle started {name} with an empty commit."
        with self._lease.writing() as locked:
            locked.branch = self._thread.branch = name
            locked.save(update_fields=["branch"])
        with commits_on(self.source.mirror, checkpoints.load(self._thread)) as git:
            self._merge(git, "", tip, tip, name, notice, self.publication)

    def catch_up(self, *, with_base: bool = False) -> None:
        """Merges what others have pushed, and the base branch too if `with_base` is set.

        Raises HandedBack if there are conflicts.
        """
        self._context.show_progress("Looking for new commits")
        self._refresh_pull()
        publication, self._unseen = self.publication, ""
        listing = self.source.fetch(self._context.stop)
        refs = listing.refs
        if listing.head == publication.branch and not publication.number:
            # A forge makes an empty repository's first branch the default. That is as if merged.
            publication.target = publication.branch
        self.source.ensure(self._thread.base_commit, self._context.stop)
        tip = refs.get(f"refs/heads/{publication.branch}", "")
        if publication.from_fork:
            tip = self._tip_of_fork()
        target = publication.base_branch
        base_tip = refs.get(target if target == "HEAD" else f"refs/heads/{target}", "")
        self.base_tip = base_tip
        with commits_on(self.source.mirror, checkpoints.load(self._thread)) as git:
            self._confirm_pushes(git, tip)
            if publication.from_fork and tip and not forks.is_seen(publication, tip):
                self._unseen, tip = tip, ""
            head = publication.head
            # It stays as it is, in case the pull request is reopened. And a fork's code never
            # moves to a branch of the repository's own, where it would get the secrets.
            if self.is_rejected or (publication.from_fork and not tip):
                self._fetch_commit(head)
            elif head and (publication.has_ended or not tip or self._is_merged(git, base_tip)):
                self._start_over(git, base_tip)
            elif tip and tip != head:
                self._merge_pushed(git, tip, base_tip)
        if with_base:
            with commits_on(self.source.mirror, checkpoints.load(self._thread)) as git:
                self._merge_base_branch(git, base_tip)

    def take_over(self, publication: Publication, name: str, base_tip: str, notice: str) -> None:
        """Merges another task's branch into the thread, whose base branch becomes `name`.

        Raises HandedBack if there are conflicts.
        """
        thread, tip = self._thread, publication.head
        with self._lease.writing() as locked:
            locked.branch = thread.branch = name
            locked.save(update_fields=["branch"])
        base = thread.base_commit = thread.base_commit or base_tip
        self.source.ensure(base, self._context.stop)
        with commits_on(self.source.mirror, checkpoints.load(thread)) as git:
            ancestor, newer = git.merge_base(tip, base), git.merge_base(tip, base_tip)
            # What the other task has of a newer base branch is not this thread's change.
            base = newer if git.contains(newer, base) else base
            self._merge(git, ancestor, tip, base, publication.branch, notice, publication)

    def require_open(self) -> None:
        """Raises Overtaken if the pull request has been merged or closed since `catch_up`."""
        self._refresh_pull()
        if self.publication.has_ended:
            raise Overtaken(f"The pull request was {self.publication.state} meanwhile.")

    def _refresh_pull(self) -> None:
        publication, repository = self.publication, self._thread.repository
        if publication.number and repository.connection:
            pull = self._pull = repository.forge().pull(repository.name, publication.number)
            with self._lease.writing():
                note_pull(publication, pull)
                if not publication.has_ended:
                    publication.change(in_pull=publication.head)

    def _tip_of_fork(self) -> str:
        """Fetches the fork's branch and returns its commit, or "" if Treadle cannot push there."""
        publication, stop = self.publication, self._context.stop
        if not publication.head:
            with self._lease.writing():
                publication.change(head=self._thread.base_commit, in_pull=self._thread.base_commit)
        if forks.refusal(publication, self._pull):
            return ""
        # From git, since a forge's API can lag behind a push.
        fork = self.remote()
        tip = fork.listing(stop).refs.get(f"refs/heads/{publication.branch}")
        if tip is None:
            raise TreadleError(f"The fork has no branch {publication.branch}. {forks.PATCH}")
        self.source.mirror.fetch_from_fork(fork, tip, stop)
        return tip

    def _confirm_pushes(self, git: Commits, tip: str) -> None:
        """Records pushes that arrived although their worker died or froze before saying so."""
        for commit in committing.unconfirmed(self._thread):
            if self.source.mirror.has(commit.sha) and git.contains(tip, commit.sha):
                committing.record_push(self._context, self.publication, commit)

    def _fetch_commit(self, commit: str) -> bool:
        """Tries to fetch a commit. A forge keeps those of a pull request whose branch is gone."""
        with suppress(GitError):
            remote = self._thread.repository.remote()
            self.source.mirror.fetch_commit(remote, commit, self._context.stop)
            return True
        return False

    def _is_merged(self, git: Commits, base_tip: str) -> bool:
        """Says whether a branch with no pull request has been merged into the base branch."""
        publication = self.publication
        if publication.number or not self._fetch_commit(publication.head):
            return False
        return git.contains(base_tip, publication.head)

    def _start_over(self, git: Commits, base_tip: str) -> None:
        """Continues on a new branch. What was merged is no longer part of the thread's changes."""
        old, base = self.publication, self._thread.base_commit
        merged = old.state == "merged" or self._is_merged(git, base_tip)
        new = next_publication(self._thread, None if merged else old.issue)
        what = f"The branch {old.branch} is {'merged' if merged else 'closed or gone'}"
        notice = f"{what}, so the task goes on in a new one, from the newest {old.base_branch}."
        if old.branch == old.base_branch:
            notice = f"{old.branch} is now the default branch, so the task goes on in a new one."
        new.approved = old.approved  # It names the very changes, whichever branch they go to.
        if not base_tip:
            raise GitError(f"{what}, and so is {old.base_branch}. Download the task's patch.")
        ancestor = old.in_pull if old.number else old.head
        if not (merged and self._fetch_commit(ancestor)):
            ancestor = git.merge_base(base_tip, base) or base
        self._merge(git, ancestor, base_tip, base_tip, old.base_branch, notice, new)

    def _merge_pushed(self, git: Commits, tip: str, base_tip: str) -> None:
        publication, base = self.publication, self._thread.base_commit
        ancestor = (
            publication.head if publication.head and self._fetch_commit(publication.head) else base
        )
        # If they merged the base branch in, its changes are not this thread's.
        newer = tip if publication.adopted else git.merge_base(tip, base_tip)
        base = newer if git.contains(newer, base) or publication.adopted else base
        publication.head = publication.in_pull = tip
        notice = f"Took in what others pushed to {publication.branch}, up to {tip[:10]}."
        self._merge(git, ancestor, tip, base, publication.branch, notice, publication)

    def _merge_base_branch(self, git: Commits, base_tip: str) -> None:
        name = self.publication.base_branch
        if not base_tip:
            raise GitError(f"The remote no longer has the branch {name}.")
        parents = committing.next_parents(self._thread, self.publication, git)
        ancestor = git.merge_base(base_tip, *parents) or self._thread.base_commit
        if ancestor == base_tip:
            self._context.add_notice(f"{name} has nothing new.")
        else:
            notice = f"Merged {name} in, up to {base_tip[:10]}."
            self._merge(git, ancestor, base_tip, base_tip, name, notice, self.publication)

    def _merge(
        self,
        git: Commits,
        ancestor: str,
        theirs: str,
        base: str,
        name: str,
        notice: str,
        publication: Publication,
    ) -> None:
        """Makes the result the thread's checkpoint on `base`, from which workspaces are built."""
        thread, known = self._thread, self._thread.checkpoint_digest
        end_before_merge(thread)
        if thread.checkpoint_digest != known and (edited := checkpoints.load(thread)):
            edited.unpack_into(git.folder)
        tree, conflicts = git.merge(ancestor, committing.files_of(thread), theirs)
        saved = (
            thread.manifest_of(thread.checkpoint).state if thread.checkpoint else State(tree=tree)
        )
        branch = thread.branch if publication is self.publication else self.publication.base_branch
        state = merged_state(git, saved, thread.base_commit, tree, base, branch)
        stored = checkpoints.store(thread, self._lease.turn, self.source, git, state, base)
        changes: dict[str, object] = {"base_commit": base, "workspace": uuid.uuid4()}
        if publication is not self.publication:
            changes |= {"branch": branch, "pull_state": ""}
        with self._lease.writing() as locked:
            checkpoints.make_current(self._lease, locked, stored)
            for field, value in changes.items():
                setattr(locked, field, value)
            locked.save()
            publication.save(update_fields=["head", "in_pull"] if publication.pk else None)
            if conflicts:
                notice += f" The agent gets the conflicts in {name_some(conflicts)}."
                self._context.hand_back(locked, prompts.about_conflicts(name, conflicts), notice)
            else:
                record.add_events(locked, [self._context.notice(notice)])
        if conflicts:
            raise HandedBack
        for field, value in changes.items():
            setattr(thread, field, value)
        self.publication = publication
        self.merge_notices.append(notice)
