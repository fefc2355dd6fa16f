"""Takes a snapshot of a sandbox's workspace, checks it, and stores its files."""

from contextlib import nullcontext

from agent_worker.environment.leaks import Repair, check_changes
from agent_worker.lib.masking import Masker
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.workspace.checkout import require, run_guest
from agent_worker.workspace.checkpoint import State
from agent_worker.workspace.commits import Commits, commits_on
from agent_worker.workspace.recording import compared_trees, receive
from agent_worker.workspace.snapshot import take_snapshot
from webapp.lib.db.connections import release_connection
from webapp.pulls.wording import inert_line
from webapp.repos.source import Source
from webapp.threads.models import Thread, Turn
from webapp.workers.pacing import snapshots
from webapp.workers.workspace import checkpoints


class Saver:
    def __init__(
        self,
        thread: Thread,
        source: Source,
        masker: Masker,
        turn: Turn | None,
        *,
        lists_changes: bool = False,
    ) -> None:
        self._thread, self._source, self._masker, self._turn = thread, source, masker, turn
        self._lists_changes = lists_changes
        self.changed: list[str] = []
        """With `lists_changes`, the files that differ from the thread's checkpoint, masked."""
        self.has_work = False
        """What it last stored differs from a fresh checkout in files, branches or stashes."""
        self.repairs: list[Repair] = []
        """The placeholders that it has replaced with the text they stood for."""

    def save(
        self, sandbox: Sandbox, known: str, *, at_once: bool = False
    ) -> checkpoints.Stored | None:
        """Stores the workspace's files. Returns None if it still has the `known` digest.

        With `at_once` it does not wait behind other tasks' snapshots.
        """
        release_connection()
        with nullcontext() if at_once else snapshots.place():
            return self._save(sandbox, known, may_repair=True)

    def _save(self, sandbox: Sandbox, known: str, *, may_repair: bool) -> checkpoints.Stored | None:
        thread, base = self._thread, self._thread.base_commit
        message, date = f"{inert_line(thread.subject)}\n", int(thread.created_at.timestamp())
        with take_snapshot(sandbox, base, known=known, message=message, date=date) as snapshot:
            if snapshot is None:
                return None
            state = snapshot.state
            with commits_on(self._source.mirror, None) as git:
                receive(git.folder, snapshot.pack, state, base)
                trees = compared_trees(state, base)
                repairs = check_changes(git, trees, self._masker, may_repair=may_repair)
                if not repairs:
                    return self._store(git, self._masked(state))
        finished = run_guest(sandbox, "replace", {"replacements": repairs})
        require(finished, f"The real text could not be put back for {repairs[0].placeholder}")
        self.repairs += repairs
        return self._save(sandbox, known, may_repair=False)

    def _store(self, git: Commits, state: State) -> checkpoints.Stored:
        thread, base = self._thread, self._thread.base_commit
        stored = checkpoints.store(thread, self._turn, self._source, git, state, base)
        self.has_work = bool(stored["files"] or state.left_out)
        if self._lists_changes:
            before = git.tree_of(base)
            if thread.checkpoint and (saved := checkpoints.load(thread)):
                saved.unpack_into(git.folder)
                before = thread.checkpoint.tree
            self.changed = [*map(self._masker.mask, git.differences(before, state.pinned_tree))]
        return stored

    def _masked(self, state: State) -> State:
        for item in state.left_out:
            item.name, item.inside = self._masker.mask(item.name), self._masker.mask(item.inside)
        return state
