"""Runs checks in a fresh sandbox, where the agent has left nothing behind."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import IO

from agent_worker.environment.check_output import is_outage
from agent_worker.environment.checks import Check
from agent_worker.environment.snapshot import unpack
from agent_worker.proof.exits import other_fault
from agent_worker.proof.runs import Run
from agent_worker.sandbox.protocol import Rights, Sandbox
from agent_worker.workspace.checkout import PIECE_BYTES, move_head
from agent_worker.workspace.checkpoint import Checkpoint, State
from agent_worker.workspace.commits import Commits
from agent_worker.workspace.recording import write_pack
from webapp.environments.effective import Effective
from webapp.repos.source import Source
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.backend import get_backend
from webapp.workers.workspace.scripts import finding_of, run_check_with_report, tail_of
from webapp.workers.workspace.setup import EnvironmentSetup


class CheckRunner:
    """Each call has its own sandbox, on the setup of the thread's base commit.

    `hosts` stands in for those that the thread has been allowed. A `remark` follows each command
    in the transcript. On the base and on a tree, a runner goes on past failures where it can.
    """

    def __init__(
        self,
        context: TurnContext,
        environment: Effective,
        source: Source,
        hosts: Sequence[str] | None = None,
    ) -> None:
        self._context, self._thread = context, context.thread
        self._environment, self._source, self._hosts = environment, source, hosts
        self.setup_name = ""
        """The cached setup that the latest sandbox had."""
        self.script_failed = False
        """True if the latest sandbox lacked its setup or its services."""
        self.notices: list[str] = []
        self.instructions: list[str] = []
        """With `notices`, what a model that works in the latest sandbox must be told."""
        self.due_script_failed = False
        """True if a script failed in the latest sandbox itself, perhaps because of its files."""

    def on_base(self, checks: Sequence[Check], remark: str) -> list[Run]:
        with self.sandbox(None) as sandbox:
            return [self._run(sandbox, check, remark, keep_going=True) for check in checks]

    def on_commit(
        self,
        git: Commits,
        commit: str,
        saved: Checkpoint | None,
        checks: Sequence[Check],
        remark: str = "",
        *,
        keep_going: bool = False,
    ) -> list[Run]:
        """Runs on a commit whose files are those of the checkpoint."""
        with self.sandbox_at(git, commit, saved) as sandbox:
            return [self._run(sandbox, check, remark, keep_going=keep_going) for check in checks]

    def on_tree(
        self,
        git: Commits,
        tree: str,
        checks: Sequence[Check],
        remark: str,
        saved: Checkpoint | None = None,
    ) -> list[Run]:
        """Runs on any tree in `git`, such as one from `Change.tests_laid_over`.

        If it was made from a checkpoint's tree, `saved` brings that one's work in submodules.
        """
        base = self._thread.base_commit
        parents = [base] if base else []
        state = State(tree=tree)
        if saved and saved.state.submodules:
            state.submodules, state.needs = saved.state.submodules, saved.state.needs
        pins = {each.path: each.commit for each in state.changed_submodules()}
        pointed, _ = git.with_pointers(git.with_pins(tree, pins), parents)
        commit = git.commit(pointed, parents, "Files to run the checks on\n")
        with tempfile.TemporaryFile() as pack:
            write_pack(git.folder, state, base, pack)
            files = Checkpoint(state, [Pieces(pack)])
            return self.on_commit(git, commit, files, checks, remark, keep_going=True)

    def _run(self, sandbox: Sandbox, check: Check, remark: str, *, keep_going: bool) -> Run:
        context = self._context
        ran, report = run_check_with_report(context, sandbox, check, remark, keep_going=keep_going)
        found, failed = finding_of(ran), ran.outcome != "ok"
        messages = (case.message for case in report.cases) if report else ()
        return Run(
            outcome=ran.outcome,
            exit_code=ran.exit_code,
            tail=tail_of(ran.output),
            report=report,
            why_not_started=found.reason if found.verdict == "not_started" else "",
            other_fault=other_fault(ran.output) if failed else "",
            outage=failed and any(map(is_outage, filter(None, [ran.output, *messages]))),
        )

    @contextmanager
    def sandbox_at(self, git: Commits, commit: str, saved: Checkpoint | None) -> Iterator[Sandbox]:
        with self.sandbox(saved) as sandbox:
            with git.pack(commit, self._thread.base_commit) as pack:
                move_head(sandbox, commit, pack, saved, self._context.stop)
            yield sandbox

    @contextmanager
    def sandbox(self, saved: Checkpoint | None) -> Iterator[Sandbox]:
        context, thread = self._context, self._thread
        setup = EnvironmentSetup(context, self._environment, get_backend(), self._source)
        snapshot = self.setup_name = setup.snapshot()
        context.show_progress("Starting a fresh sandbox for the checks")
        with (
            setup.sandboxes.scratch_name() as name,
            closing(setup.check_sandbox(name, snapshot)) as sandbox,
        ):
            self._source.check_out(sandbox, thread.branch, thread.base_commit, saved, context.stop)
            if snapshot:
                unpack(sandbox, context.stop)
            own = context.journal.rules().hosts if self._hosts is None else self._hosts
            hosts = [*own, *self._environment.settings.hosts_for_agent()]
            sandbox.set_rights(Rights(hosts=frozenset(hosts)))
            notices: list[str] = []
            setup.run_due_scripts(sandbox, name, notices)
            self.script_failed = setup.failed or (saved is None and bool(notices))
            self.notices, self.instructions = notices, setup.instructions()
            self.due_script_failed = setup.due_script_failed
            yield sandbox


class Pieces:
    """A file's bytes, which can be read more than once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(partial(self._file.read, PIECE_BYTES), b"")
