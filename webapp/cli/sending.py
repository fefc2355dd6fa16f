"""Works out what `--include-changes` sends, and what a task lacks without it."""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from agent_worker.errors import TreadleError
from agent_worker.workspace.diff import paths_in
from agent_worker.workspace.git import EMPTY_TREE
from agent_worker.workspace.parts import name_some
from webapp.api.bodies import MAX_PACK_BYTES, LocalChanges
from webapp.api.schemas import Task
from webapp.cli.backend import Backend
from webapp.cli.checkout import addresses_of, current_checkout, say
from webapp.cli.local_files import Scratch, is_dirty, scratch_for
from webapp.cli.patches import Patch, fits, names_in
from webapp.cli.reapplying import Position, Record
from webapp.cli.submodules import has_commit
from webapp.cli.terminal import tell
from webapp.repos.identity import same_repository

NO_CHECKOUT = "--include-changes sends a checkout's work, but this folder is in no git checkout."
NOT_INCLUDED = "Your {} are not included. To send them, add --include-changes."
_DIFF = ("diff-tree", "-r", "--patch", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True)
class Checkout:
    root: Path
    refs: str
    """Begins the name of each ref that stands for a branch of the task's repository."""

    @classmethod
    def of(cls, url: str, root: Path) -> "Checkout":
        if same_repository(url, str(root)):
            return cls(root, "refs/heads/")
        for name, addresses in addresses_of(root).items():
            if any(same_repository(url, each, port_may_be_missing=True) for each in addresses):
                return cls(root, f"refs/remotes/{name}/")
        raise TreadleError(f"{root} is not a checkout of {url}, so its changes cannot be sent.")

    @property
    def head(self) -> str:
        return say(self.root, "rev-parse", "-q", "--verify", "HEAD")

    def tip(self, branch: str) -> str:
        """Returns the commit of one of the repository's branches, as last fetched, or ""."""
        if branch == "HEAD" and self.refs == "refs/heads/":
            return self.head
        return say(self.root, "rev-parse", "-q", "--verify", f"{self.refs}{branch}^{{commit}}")

    def own_branch(self) -> str:
        """Returns the repository's branch that HEAD's branch is pushed to or follows, or ""."""
        name = say(self.root, "branch", "--show-current")
        if self.refs == "refs/heads/":
            return name or "HEAD"
        if not name or self.tip(name):
            return name
        upstream = say(self.root, "rev-parse", "--symbolic-full-name", "@{upstream}")
        return upstream.removeprefix(self.refs) if upstream.startswith(self.refs) else ""

    def newest_shared(self, *commits: str) -> str:
        """Returns the newest commit that HEAD has in common with any of these, or ""."""
        known = [each for each in commits if each and has_commit(self.root, each)]
        return say(self.root, "merge-base", "HEAD", *known) if known else ""

    def own_commits_paths(self, since: str) -> list[str]:
        """Lists the files that the person has committed since a commit, and not only pulled."""
        me = re.search("<.*>", say(self.root, "var", "GIT_AUTHOR_IDENT"))
        log = ("log", "-z", "--name-only", "--format=", "--fixed-strings", "--max-count=200")
        revisions = f"{since}..HEAD" if since else "HEAD"
        return say(self.root, *log, f"--author={me[0]}", revisions).split("\0") if me else []

    def unsent(self, base: str | None = None) -> str:
        """Names the kinds of work that a task on this base lacks, or returns ""."""
        if self.refs == "refs/heads/":  # The repository has every commit, but a task has its base.
            name, known = "newer commits", base or "HEAD"
        else:
            name, known = "unpushed commits", f"--glob={self.refs}*"
        kinds = {
            name: say(self.root, "rev-list", "-1", "HEAD", "--not", known),
            "uncommitted changes": is_dirty(self.root),
        }
        return " and ".join(kind for kind, found in kinds.items() if found)


@dataclass(frozen=True)
class Parcel:
    root: Path
    changes: LocalChanges
    patch: bytes
    """All that the checkout has changed in `changes.base`."""
    paths: list[str]
    """Those that are new to the task."""
    undone: list[str]

    def sent_to(self, task: Task) -> None:
        Record(self.root, task).expect(self.changes.tree, self.changes.base or "", self.patch)
        tell(f"Sent your changes to {name_some(self.paths)}.", "dim")
        if self.undone:
            tell(f"That undoes the earlier changes to {name_some(self.undone)}.", "yellow")


class _Trees(NamedTuple):
    base: str
    """The checkout's newest commit that the repository has too, or "" if it is empty."""
    since: str
    """The files that the checkout last had in common with the task."""
    now: str
    undone: frozenset[str] = frozenset()
    """Files that had been shared with changes, and are back as they were."""


def find_checkout(url: str, address: str | None = None) -> Checkout:
    """Returns the checkout that `--repo` names, or else the current one."""
    named = Path(address or ".").expanduser()
    folder = named if address and (named / ".git").exists() else Path()
    return Checkout.of(url, current_checkout(NO_CHECKOUT, folder))


def for_new_task(checkout: Checkout, branch: str) -> Parcel | None:
    """Packs all that the checkout has and the branch lacks. Returns None if that is nothing."""
    base = checkout.newest_shared(checkout.tip(branch))
    if not base and say(checkout.root, "for-each-ref", "--count=1", checkout.refs):
        raise TreadleError(
            f"The checkout has no history in common with the repository's branch {branch!r}. Run "
            "`git fetch`, or name the branch that this work is for with --branch."
        )
    with scratch_for(checkout.root) as scratch:
        start = base or EMPTY_TREE
        trees = _Trees(
            base, scratch.line("rev-parse", f"{start}^{{tree}}"), scratch.work_tree(start)
        )
        return _pack(checkout, scratch, trees, checkout.head)


def for_follow_up(backend: Backend, checkout: Checkout, task: Task) -> Parcel | None:
    """Packs what has changed since the last send or apply. Returns None if that is nothing."""
    with scratch_for(checkout.root) as scratch:
        return _pack(checkout, scratch, _compare(backend, checkout, scratch, task), "")


def _compare(backend: Backend, checkout: Checkout, scratch: Scratch, task: Task) -> _Trees:
    record = Record(checkout.root, task)
    earlier = record.read(backend) or Patch("", [], {})
    known = (task.base_commit or "", checkout.tip(backend.publication(task).branch))
    base = checkout.newest_shared(checkout.tip(task.branch), *known)
    if task.base_commit and not base:
        raise TreadleError("The checkout has no history in common with the task. Run `git fetch`.")
    tree = scratch.work_tree(base or EMPTY_TREE)
    start = (checkout.newest_shared(earlier.base, *known) or base) if task.base_commit else ""
    edited = {*scratch.changed(base or EMPTY_TREE, tree), *checkout.own_commits_paths(earlier.base)}
    shared = _still_shared(checkout, earlier.files, record.position(), edited)
    undone = names_in(shared) - {*scratch.changed(start or EMPTY_TREE, tree)}
    return _Trees(base, scratch.patched(start or EMPTY_TREE, shared), tree, frozenset(undone))


def _still_shared(
    checkout: Checkout, sections: list[bytes], then: Position, edited: set[str]
) -> list[bytes]:
    """Returns the earlier changes that the checkout builds on. Those that it lacks get undone.

    Work that was thrown away as a whole, stashed or left on another branch is not to be undone.
    """
    root, now = checkout.root, Position.of(checkout.root)
    builds_on = not then.head or checkout.newest_shared(then.head) == then.head
    # An amend or a rebase stays on its branch. A detached head has none.
    is_same_branch = now.branch == then.branch and bool(now.branch or builds_on)
    if is_same_branch and now.stash == then.stash:
        return sections if any(_is_kept(root, each, edited) for each in sections) else []
    is_continued = now.stash == then.stash and builds_on
    return [each for each in sections if _is_kept(root, each, edited if is_continued else set())]


def _is_kept(root: Path, section: bytes, edited: set[str]) -> bool:
    """Says whether a file has this change, perhaps with further edits of the person's own."""
    can_undo, can_redo = fits(root, section, "--reverse"), fits(root, section)
    if can_undo != can_redo:
        return can_undo
    return paths_in(section)[1] in edited


def _pack(checkout: Checkout, scratch: Scratch, trees: _Trees, head: str) -> Parcel | None:
    base, since, tree, undone = trees
    for reason, names in scratch.left_out.items():
        tell(f"Left out: {name_some(names)}. {reason}", "yellow")
    if not (paths := scratch.changed(since, tree)):
        return None
    if re.search(rb"(?m)^\+<{7} ours\r?$", scratch.git(*_DIFF, since, tree)):
        raise TreadleError("Conflict markers remain. `git grep -n '^<<<<<<<'` finds them.")
    provided = [f"^{base}", f"^{base}^{{tree}}"] if base else []
    wanted = "".join(f"{each}\n" for each in (*provided, head, tree, since) if each)
    objects = scratch.git("rev-list", "--objects", "--stdin", stdin=wanted.encode())
    pack = scratch.git("pack-objects", "-q", "--stdout", stdin=objects)
    if len(pack) > MAX_PACK_BYTES:
        raise TreadleError(
            f"The local changes take more than {MAX_PACK_BYTES // 1024**2} MB. Push the commits, "
            "and have git ignore what the task does not need."
        )
    encoded = base64.b64encode(pack).decode()
    changes = LocalChanges(
        base=base or None, head=head or None, tree=tree, since=since, pack=encoded
    )
    # With full ids no section equals one of the task's, so `apply` compares each file's content.
    patch = scratch.git(*_DIFF, "--binary", "--full-index", base or EMPTY_TREE, tree)
    return Parcel(checkout.root, changes, patch, paths, [p for p in paths if p in undone])


def warn_of_unsent(backend: Backend, task: Task, address: str | None = None) -> None:
    """Says so if the checkout has work that the task did not get."""
    with suppress(TreadleError):  # This is no checkout of the task's repository.
        checkout = find_checkout(task.repository.url, address)
        if (unsent := checkout.unsent(task.base_commit)) and not _is_shared(
            backend, checkout, task
        ):
            tell(NOT_INCLUDED.format(unsent), "yellow")


def _is_shared(backend: Backend, checkout: Checkout, task: Task) -> bool:
    """Says whether the checkout is as the last send or apply left it."""
    if not Record(checkout.root, task).read(backend):
        return False
    with suppress(TreadleError), scratch_for(checkout.root) as scratch:
        trees = _compare(backend, checkout, scratch, task)
        return trees.now == trees.since
    return False
