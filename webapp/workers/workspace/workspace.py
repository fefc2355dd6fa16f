"""Owns the sandbox that a claim works in, from its early launch until it is closed."""

from agent_worker.sandbox.backend import Backend, OwnedSandbox
from agent_worker.workspace.left_out import advise_agent
from agent_worker.workspace.remote import Listing
from webapp.environments.effective import Effective
from webapp.repos.source import IsolatedSource, Source
from webapp.threads.environment import keep_environment, task_environment
from webapp.threads.races import agree_on_base
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.automatic import settle_environment
from webapp.workers.workspace.backend import get_backend
from webapp.workers.workspace.files import Files, build_files, find_files, make_current
from webapp.workers.workspace.setup import SETUP_FAILED, EnvironmentSetup


class Workspace:
    """A thread's files on this host, and the sandbox on them.

    The sandbox is first made for the files and setup that the thread had last time, so that it
    can start early. `open` replaces it if the setup turns out to have changed.
    """

    def __init__(
        self,
        context: TurnContext,
        backend: Backend,
        source: Source,
        setup: EnvironmentSetup,
        files: Files,
        snapshot: str,
        sandbox: OwnedSandbox,
    ) -> None:
        self._context = context
        self._backend = backend
        self._snapshot = snapshot
        self._variables = setup.environment.variables
        self._is_settled = False
        self.source = source
        self.setup = setup
        self.files = files
        self.sandbox = sandbox
        self.lacks_calls = context.thread.unsaved_calls > 0 and not files.reused
        """True if some calls' changes are in no checkpoint, and their files are not here."""

    def launch_early(self) -> None:
        """Starts the sandbox in the background, unless it is likely to need another setup."""
        if self.files.reused:
            self.sandbox.set_rights(self._context.journal.rules().rights)
        environment = self.setup.environment
        if self.files.reused or not (environment.setup_script or environment.resume_script):
            self.source.mirror.ensure(self._context.stop)
            self.sandbox.launch_early()

    def settle(self) -> Effective:
        """Fetches the base commit and decides on the environment, which may have to be proved."""
        if not self._is_settled:
            listing = self._fetch_base()
            self.setup.use(settle_environment(self.setup.sandboxes, listing))
            if keep_environment(thread := self._context.thread, self.setup.environment):
                with self._context.lease.writing():
                    thread.save(update_fields=["sealed_environment"])
            self._is_settled = True
        return self.setup.environment

    def open(self) -> list[str]:
        """Gets the files and `sandbox` ready. Returns what the model must be told about them."""
        context, thread = self._context, self._context.thread
        self.settle()
        self._use_snapshot(self.setup.snapshot())
        if self.setup.failed and not self.files.reused:
            context.add_notice(SETUP_FAILED)
        notes = []
        if not self.files.reused:
            notes = build_files(context, self._backend, self.source, self.sandbox, self._snapshot)
            make_current(context, self.files, self._snapshot)
        context.stop.check()
        return notes + advise_agent([e for e in thread.left_out if e.saved or self.files.reused])

    def run_due_scripts(self, notices: list[str]) -> None:
        """Runs the environment's scripts if they are due, and adds what the model must be told."""
        self.setup.run_due_scripts(self.sandbox, self.files.name, notices)

    def close(self) -> None:
        self.sandbox.close()

    def _fetch_base(self) -> Listing | None:
        """Brings the base commit to this host. A new thread's base is the tip of its branch."""
        thread, stop = self._context.thread, self._context.stop
        listing = None
        if not (thread.workspace or thread.base_commit or thread.checkpoint):
            self._context.show_progress("Fetching the repository")
            listing = self.source.fetch(stop)
            thread.branch, thread.base_commit = listing.resolve(thread.branch)
            if thread.attempt:
                agree_on_base(thread)
        self.source.ensure(thread.base_commit, stop)
        return listing

    def _use_snapshot(self, snapshot: str) -> None:
        """Replaces the sandbox, and the files if none of their work is unsaved, for a setup."""
        thread = self._context.thread
        # The files of two setups do not mix.
        must_rebuild = (
            self.files.reused and snapshot != thread.snapshot and not thread.unsaved_calls
        )
        if must_rebuild:
            self.files = Files.new(thread)
        variables = self.setup.environment.variables
        if must_rebuild or (snapshot, variables) != (self._snapshot, self._variables):
            self.sandbox.close()
            self.sandbox = self.setup.agent_sandbox(self.files.name, snapshot)
            self._snapshot, self._variables = snapshot, variables


def replay_source(context: TurnContext) -> IsolatedSource:
    """Returns a replay's source. All that one claim makes share a mirror, until one is closed."""
    thread = context.thread
    return IsolatedSource(thread.repository, thread.branch, context.lease.token)


def find_workspace(context: TurnContext, *, use_cached_setup: bool = True) -> Workspace:
    """Returns the thread's workspace on this host, not yet opened. The caller must close it."""
    thread, backend = context.thread, get_backend()
    source = replay_source(context) if thread.is_replay else Source(thread.repository)
    environment = task_environment(thread)
    setup = EnvironmentSetup(context, environment, backend, source, use_cache=use_cached_setup)
    files = find_files(context, backend)
    snapshot = thread.snapshot if thread.snapshot and backend.has(thread.snapshot) else ""
    sandbox = setup.agent_sandbox(files.name, snapshot)
    return Workspace(context, backend, source, setup, files, snapshot, sandbox)
