"""Makes sure that each submodule's remote has the commit that a push would pin."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_worker.errors import TreadleError
from agent_worker.workspace.checkpoint import SubmoduleState
from agent_worker.workspace.commits import AUTHOR_EMAIL, Commits, Entry, commits_on
from agent_worker.workspace.git import GitError
from agent_worker.workspace.git import git as run_git
from agent_worker.workspace.parts import name_some, submodule_mirror
from agent_worker.workspace.paths import protected
from agent_worker.workspace.trees import Submodule, Tree
from agent_worker.workspace.urls import resolve
from webapp.accounts.audit import audit
from webapp.pulls.models import Commit, workflow_of
from webapp.repos.identity import same_repository
from webapp.repos.models import Repository
from webapp.repos.source import Source
from webapp.threads import record
from webapp.workers.turn.context import TurnContext


@dataclass
class _Pin:
    submodule: Submodule
    is_known: bool
    """Its address is one that a person has vouched for, and not only the agent."""
    attached: Repository | None
    work: SubmoduleState | None
    """The task's own changes, if they are what is pinned."""


def find_new_pins(context: TurnContext, source: Source, git: Commits, commit: Commit) -> "NewPins":
    """Finds the submodule pins that a commit has and its parents lack."""
    thread, pins = context.thread, []
    if found := Tree(git.folder, commit.tree).submodules():
        parents = commit.parents.split()
        earlier = [each for parent in parents for each in Tree(git.folder, parent).submodules()]
        saved = thread.manifest_of(thread.checkpoint).state if thread.checkpoint else None
        work = {each.commit: each for each in saved.changed_submodules()} if saved else {}
        for each in found:
            if not any((each.url, each.commit) == (old.url, old.commit) for old in earlier):
                attached = _attached(thread.repository, each)
                is_known = bool(attached) or any(each.url == old.url for old in earlier)
                pins.append(_Pin(each, is_known, attached, work.get(each.commit)))
    return NewPins(context, source, git, pins)


def _attached(ours: Repository, submodule: Submodule) -> Repository | None:
    """Returns the team's repository that a submodule points to, if there is one."""
    with suppress(GitError):
        url = resolve(ours.url, submodule.url).url
        for each in ours.lenders():
            if same_repository(each.url, url):
                return each
    return None


class NewPins:
    def __init__(
        self, context: TurnContext, source: Source, git: Commits, pins: list[_Pin]
    ) -> None:
        self._context, self._thread = context, context.thread
        self._source, self._git, self._pins = source, git, pins

    def needing_approval(self) -> dict[str, Entry]:
        """Returns the pins with a new address, and the protected paths of attached submodules."""
        found = {}
        for pin in self._pins:
            path, commit, _, url, _ = pin.submodule
            if pin.work and self._thread.is_on_a_fork:  # A stranger would name the branch there.
                raise TreadleError(
                    f"Treadle pushes no changes to the submodule {path} for a fork's pull request. "
                    "Download the patch."
                )
            if pin.work and not pin.attached:
                raise TreadleError(
                    f"The submodule {path} has changes that its remote lacks. Attach {url or 'it'} "
                    "to this team, open to the same people, and Treadle pushes them there first."
                )
            if not pin.is_known:  # A request to an address that the agent wrote could carry data.
                found[path] = Entry("160000", f"{commit} {url}")
            if pin.work and pin.attached:
                changes = self._changes(pin.work)
                patterns = workflow_of(pin.attached).protected_paths.split("\n")
                links = [name for name, entry in changes.items() if entry.is_link]
                found |= {f"{path}/{n}": changes[n] for n in protected(patterns, changes, links)}
        return found

    def publish(self, branch: str) -> None:
        """Raises TreadleError for a pin that its remote lacks and cannot be given."""
        for pin in self._pins:
            if not (pin.work or self._is_on_remote(pin.submodule)):
                raise TreadleError(
                    f"The submodule {pin.submodule.path} is pinned to {pin.submodule.commit[:10]}, "
                    "which its remote lacks. Ask the agent to pin a commit that the remote has."
                )
        for pin in self._pins:
            if pin.work and pin.attached:
                self._push(pin.work, pin.attached, branch)

    def _changes(self, work: SubmoduleState) -> dict[str, Entry]:
        """Returns what the diff shows of a submodule, by the paths inside it."""
        shown = self._git.differences(work.before, work.after)
        return {path.removeprefix(f"{work.path}/"): entry for path, entry in shown.items()}

    def _is_on_remote(self, submodule: Submodule) -> bool:
        repository, stop = self._thread.repository, self._context.stop
        parent = repository.remote()
        failures = []
        for remote in repository.submodule_routes().to(submodule, parent):
            if remote.url == str(Path(parent.url, submodule.path)):
                continue  # A local repository's own checkout of it, which nobody else can fetch.
            mirror = submodule_mirror(self._source.mirror, remote)
            try:
                mirror.update(remote, stop)
            except GitError as error:
                failures.append(error)
                continue
            with suppress(GitError):
                mirror.fetch_commit(remote, submodule.commit, stop)
            return mirror.has(f"{submodule.commit}^{{commit}}")
        if failures:
            raise GitError(f"The pin of {submodule.path} cannot be confirmed. {failures[0]}")
        return False

    def _push(self, work: SubmoduleState, repository: Repository, branch: str) -> None:
        context, source = self._context, Source(repository)
        context.show_progress(f"Pushing to {branch} of {repository.name}")
        tip = source.fetch(context.stop).refs.get(f"refs/heads/{branch}", "")
        if branch == repository.default_branch:
            raise TreadleError(f"Treadle never pushes to the default branch of {repository.name}.")
        try:
            for commit in {work.since, work.start} - {""}:
                source.mirror.fetch_commit(repository.remote(), commit, context.stop)
        except GitError as error:
            raise TreadleError(f"The changes in {work.path} cannot be pushed. {error}") from None
        with commits_on(source.mirror, None) as library:
            self._import_commit(library, work)
            if tip and library.contains(tip, work.commit):
                return
            head = _on_top_of(library, tip, work) if tip else work.commit
            repository.remote().push(library.folder, head, branch, context.stop)
        with context.lease.writing() as thread:
            said = f"Pushed {work.commit[:10]} to {branch} of {repository.name}. Merge that first."
            record.add_events(thread, [context.notice(said)])
            details = {"repository": repository.name, "branch": branch, "commit": head}
            audit(context.turn.started_by, thread.team, "task.published", thread.pk, **details)

    def _import_commit(self, library: Commits, work: SubmoduleState) -> None:
        """Imports the commit, and verifies it against the diff, since the sandbox made it."""
        with tempfile.TemporaryFile() as pack:
            run_git(self._git.folder, "cat-file", "blob", work.pack, into=pack)
            pack.seek(0)
            run_git(library.folder, "index-pack", "--stdin", "--strict", stdin=pack)
        changes = library.differences(work.since, work.commit)
        if pins := [path for path, entry in changes.items() if entry.mode == "160000"]:
            raise TreadleError(
                f"Treadle publishes no submodules inside {work.path}: {name_some(pins)}. "
                "Use `treadle apply`, or download the patch."
            )
        if large := sorted(changes.keys() & Tree(library.folder, work.commit).lfs_paths()):
            raise TreadleError(
                f"Treadle publishes no LFS files inside {work.path}: {name_some(large)}. "
                "Use `treadle apply`, or download the patch."
            )
        is_plain = library.parents(work.commit) == [work.since]
        has_secret = self._context.masker.secret_in(library.raw(work.commit))
        if changes != self._changes(work) or has_secret or not is_plain:
            raise TreadleError(f"The commit for {work.path} is not what the diff shows.")


def _on_top_of(library: Commits, tip: str, work: SubmoduleState) -> str:
    """Merges a later state into the branch, so that the pins of earlier commits stay on it."""
    options = ("-1", "--first-parent", f"--author={AUTHOR_EMAIL}")
    ours = run_git(library.folder, "rev-list", *options, tip, f"^{work.since}").decode().strip()
    merged_in = library.parents(ours)[1:] if ours else []
    ancestor = merged_in[0] if merged_in else ours or library.merge_base(tip, work.commit)
    tree, conflicts = library.merge(ancestor, work.commit, tip)
    if conflicts:
        raise TreadleError(
            f"Others have changed {name_some(conflicts)} on the branch of the submodule "
            f"{work.path}. Use `treadle apply` and merge by hand."
        )
    return library.commit(tree, [tip, work.commit], "Merge the task's later changes\n")
