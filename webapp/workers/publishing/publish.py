"""Takes a thread's checkpoint to a checked commit, a pushed branch and a pull request."""

import json
from contextlib import suppress

from agent_worker.errors import TreadleError
from agent_worker.workspace import lfs
from agent_worker.workspace.commits import OURS, Commits, commits_on
from agent_worker.workspace.git import GitError
from agent_worker.workspace.parts import name_some
from agent_worker.workspace.paths import protected
from agent_worker.workspace.remote import SECOND_TRY_SECONDS, Overtaken, Remote
from agent_worker.workspace.trees import Tree
from webapp.forges.protocol import ForgeError, NotFound, Ref, Unavailable
from webapp.lib import disk
from webapp.pulls import retries
from webapp.pulls.models import Commit, workflow_of
from webapp.pulls.wording import fingerprint
from webapp.reviews import second
from webapp.threads import record
from webapp.threads.environment import task_environment
from webapp.threads.models import Verdict
from webapp.threads.references import limited_references
from webapp.workers.publishing import committing, earlier_pull
from webapp.workers.publishing.branch import Branch
from webapp.workers.publishing.checks import Checks
from webapp.workers.publishing.describing import write_pull
from webapp.workers.publishing.screenshots import ScreenshotRuns
from webapp.workers.publishing.second_review import review_commit
from webapp.workers.publishing.submodules import NewPins, find_new_pins
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace import checkpoints

MAX_PUSHES = 3


class Held(TreadleError):
    """Publishing waits until a person approves. This does not fail the turn."""

    def __init__(self, paths: list[str], digest: str) -> None:
        super().__init__(
            f"A change to protected paths waits for a person's approval: {name_some(paths)}."
        )
        self.digest = digest


def _wait_for(error: TreadleError | None) -> float:
    """Returns the seconds for which the forge asked to be left alone."""
    return error.wait if isinstance(error, Unavailable) else 0


class Publisher:
    """Each step finds out what is done already, so that any worker can take it up again.

    With `agent_fixes_checks`, a failed check goes back to the agent. `asked_by_person` means that
    someone began this turn in order to publish.
    """

    def __init__(
        self,
        context: TurnContext,
        branch: Branch,
        *,
        agent_fixes_checks: bool = False,
        asked_by_person: bool = False,
    ) -> None:
        self._context, self._lease, self._thread = context, context.lease, context.thread
        self._repository = context.thread.repository
        self._branch = branch
        self._agent_fixes_checks = agent_fixes_checks
        self._asked_by_person = asked_by_person

    def publish(self) -> None:
        """Commits the checkpoint, checks it, pushes it and writes the pull request.

        A failure is recorded on the publication, and fails the turn only if a person asked to
        publish. Raises HandedBack if the agent has conflicts or failed checks to fix.
        """
        if not self._thread.checkpoint:
            return
        checks = self._load_checks()
        try:
            try:
                self._attempt_until_pushed(checks)
            except (GitError, ForgeError) as error:
                if _wait_for(error) > SECOND_TRY_SECONDS:
                    raise
                self._context.stop.sleep(SECOND_TRY_SECONDS)
                self._attempt_until_pushed(checks)
        except TreadleError as error:
            if full := disk.as_full_disk(error):
                raise full from None
            self._note_reason(error)
            if self._fails_turn(error):
                raise

    def check(self) -> None:
        """Commits the checkpoint and checks it, but pushes nothing. May raise HandedBack."""
        if not self._thread.checkpoint:
            return
        checks = self._load_checks()
        self._drop_outdated_reason()
        # With no checks left, running them takes back the results of those that were removed.
        is_due = checks.checks or checks.unrunnable or self._thread.current_verdict != Verdict.NONE
        has_pages = checks.environment.definition.dev_server or self._has_screenshots()
        if (is_due or has_pages or second.is_wanted(self._thread)) and self._has_changes():
            self._check_only(checks)

    def _has_screenshots(self) -> bool:
        return self._thread.commits.exclude(sealed_screenshots=b"").exists()

    def _load_checks(self) -> Checks:
        environment = task_environment(self._thread)
        return Checks(
            self._context, environment, self._branch.source, agent_fixes=self._agent_fixes_checks
        )

    def _drop_outdated_reason(self) -> None:
        """Clears a hold or refusal once the changes that it was about have been replaced."""
        if self._branch.publication.sealed_reason and not self._branch.publishes_automatically():
            commit = self._thread.commits.order_by("pk").last()
            if commit and not commit.is_current:
                self._note_reason(None)

    def _check_only(self, checks: Checks) -> None:
        publication = self._branch.publication
        self._branch.source.ensure(self._thread.base_commit, self._context.stop)
        with commits_on(self._branch.source.mirror, checkpoints.load(self._thread)) as git:
            if commit := committing.make_commit(self._context, publication, git):
                self._check_and_review(checks, git, commit)
                is_open = publication.state == "open" and self._repository.connection
                if is_open and commit.sha == publication.head:
                    write_pull(self._context, self._branch, git, commit, publishing=False)

    def _check_and_review(self, checks: Checks, git: Commits, commit: Commit) -> None:
        checks.run(git, commit)
        fixes = self._agent_fixes_checks
        review_commit(self._context, self._branch, git, commit, agent_fixes=fixes)
        ScreenshotRuns(self._context, checks.environment, self._branch.source).run(git, commit)

    def _attempt_until_pushed(self, checks: Checks) -> None:
        for _ in range(MAX_PUSHES - 1):
            with suppress(Overtaken):
                return self._attempt(checks)
        return self._attempt(checks)

    def _fails_turn(self, error: TreadleError) -> bool:
        """Says whether to fail the turn. Never if a message waits, as it would then get no turn."""
        is_fault = self._asked_by_person and not isinstance(error, Held)
        return is_fault and not self._thread.inbox.exists()

    def _has_changes(self) -> bool:
        return bool(self._thread.checkpoint and self._thread.checkpoint.files)

    def _attempt(self, checks: Checks) -> None:
        if self._branch.is_shared:
            self._branch.catch_up()
        elif not self._thread.base_commit and self._has_changes():
            self._branch.find_base()
        else:
            self._branch.source.ensure(self._thread.base_commit, self._context.stop)
        self._join_other_run()
        with commits_on(self._branch.source.mirror, checkpoints.load(self._thread)) as git:
            commit = committing.make_commit(self._context, self._branch.publication, git)
            if commit:
                self._check_and_review(checks, git, commit)
                self._require_open_issue()
                if self._join_other_run():
                    raise Overtaken("Another run opened a pull request during the checks.")
            if commit and commit.sha != self._branch.publication.head:
                self._push(git, commit)
            may_attach = self._asked_by_person or not limited_references(self._thread)
            can_have_pull = self._repository.connection and self._thread.base_commit
            if commit and can_have_pull and not self._branch.is_rejected:
                write_pull(self._context, self._branch, git, commit, publishing=may_attach)
        self._note_reason(None)

    def _join_other_run(self) -> bool:
        return self._has_changes() and earlier_pull.join(self._context, self._branch)

    def _require_open_issue(self) -> None:
        """Refuses to open a pull request unasked once the issue is closed or deleted."""
        publication, repository = self._branch.publication, self._repository
        is_due = publication.issue and not publication.number and repository.connection
        if not is_due or self._asked_by_person:
            return
        assert publication.issue
        forge = repository.forge()
        try:
            if forge.issue(repository.name, Ref(publication.issue)).is_open:
                return
        except NotFound:
            forge.repository(repository.name)  # Raises if it is Treadle's access that is gone.
        raise TreadleError(
            f"Issue {publication.issue} is no longer open, so Treadle opens no pull request "
            "unasked. If you still want one, publish from the task."
        )

    def _push(self, git: Commits, commit: Commit) -> None:
        publication = self._branch.publication
        pins = find_new_pins(self._context, self._branch.source, git, commit)
        self._require_publishable(git, commit, pins)
        self._branch.require_open()  # The checks can have taken hours.
        remote, stop = self._branch.remote(), self._context.stop
        pins.publish(publication.branch)
        self._context.show_progress(f"Pushing to {publication.branch}")
        if commit.tree != commit.checkpoint_tree:
            self._upload_large_files(git, commit, remote)
        committing.offer(self._context, publication, git, commit)
        # Asked for again, since an App's token may have expired during the uploads.
        self._branch.remote().push(git.folder, commit.sha, publication.branch, stop)
        committing.record_push(self._context, publication, commit)
        self._branch.require_open()

    def _upload_large_files(self, git: Commits, commit: Commit, remote: Remote) -> None:
        to_fork, stop = self._branch.publication.from_fork, self._context.stop
        _, blobs = git.with_pointers(commit.checkpoint_tree, commit.parents.split())
        # The base's address, since the agent or a fork's author could name anyone's.
        base = self._branch.base_tip if to_fork else commit.base
        server = Tree(git.folder, git.tree_of(base)).lfs_server()
        try:
            lfs.upload(list(blobs), lambda each: git.read(blobs[each]), remote, server, stop)
        except lfs.Denied as error:
            if not to_fork:
                raise
            # On Gitea, allowing edits opens the branch but not LFS, so a retry is no use.
            raise TreadleError(
                f"The change has LFS files, which Treadle may not upload to the fork. {error} "
                "Ask its author to give Treadle's account write access, or download the patch."
            ) from None

    def _require_publishable(self, git: Commits, commit: Commit, pins: NewPins) -> None:
        publication = self._branch.publication
        if publication.from_fork:
            self._branch.remote()  # Raises if its author allows no edits.
        if self._branch.is_rejected:
            raise TreadleError(
                f"{publication.ref.as_pull.capitalize()} was closed, so nothing more is pushed "
                "unasked."
            )
        if publication.branch == self._repository.default_branch and not publication.from_fork:
            raise TreadleError("Treadle never pushes to the default branch. Download the patch.")
        if not self._asked_by_person and limited_references(self._thread):
            raise TreadleError(
                "This task reads a limited repository, so it is pushed only when a person "
                "publishes it from the task."
            )
        marker = f"\n+<<<<<<< {OURS}".encode()
        if marked := [f.path for f in self._thread.changed_files() if marker in f.body]:
            raise TreadleError(
                f"Conflicts remain in {name_some(marked)}. Ask the agent to resolve them."
            )
        changes = git.own_changes(commit.tree, commit.parents.split())
        patterns = workflow_of(self._repository).protected_paths.split("\n")
        links = [path for path, entry in changes.items() if entry.is_link]
        held = {path: changes[path] for path in protected(patterns, changes, links)}
        held |= pins.needing_approval()
        if held and (digest := fingerprint(json.dumps(held))) != publication.approved:
            raise Held(list(held), digest)

    def _note_reason(self, error: TreadleError | None) -> None:
        publication = self._branch.publication
        if not (error or publication.sealed_reason):
            return
        reason = self._context.masker.mask(str(error)) if error else ""
        with self._lease.writing() as thread:
            if not publication.pk:
                publication.save()
            is_transient = isinstance(error, GitError | ForgeError) and not self._fails_turn(error)
            if is_transient and retries.schedule(thread, self._lease.turn, _wait_for(error)):
                reason += retries.PROMISE
            is_news = reason != publication.reason or not retries.is_retry(self._lease.turn)
            publication.change(
                sealed_reason=thread.key.seal(reason) if reason else b"",
                held=error.digest if isinstance(error, Held) else "",
            )
            if error and is_news and not self._fails_turn(error):
                notice = self._context.notice(f"The changes are not published. {reason}")
                record.add_events(thread, [notice])
