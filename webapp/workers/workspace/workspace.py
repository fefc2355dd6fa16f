"""Owns the sandbox that a claim works in, from its early launch until it is closed or kept."""

from dataclasses import replace

from agent_worker.sandbox.backend import OwnedSandbox
from agent_worker.workspace.left_out import advise_agent
from agent_worker.workspace.remote import Listing
from webapp.environments.effective import Effective
from webapp.environments.models import CachedSetup
from webapp.lib.db.prepared import any_where
from webapp.repos.source import IsolatedSource, Source
from webapp.threads.environment import keep_environment, task_environment
from webapp.threads.models import KeptSandbox
from webapp.threads.races import agree_on_base
from webapp.threads.sandboxes import why_not_kept
from webapp.workers.kept.kept import Kept
from webapp.workers.kept.lease import SandboxLease
from webapp.workers.kept.registry import registry
from webapp.workers.kept.turns import end_sandbox, reload_saved
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.automatic import settle_environment
from webapp.workers.workspace.backend import get_backend
from webapp.workers.workspace.fetching import fetch_for
from webapp.workers.workspace.files import Files, build_files, find_files, make_current
from webapp.workers.workspace.launch import (
    ENVIRONMENT_CHANGED,
    Launch,
    conditions_of,
    setup_inputs_of,
)
from webapp.workers.workspace.setup import SETUP_FAILED, EnvironmentSetup


class Workspace:
    """A thread's files on this host, and the sandbox on them.

    The sandbox is a kept one, or is made for the files and setup that the thread had last time, so
    that it can start early. `open` replaces it if the setup turns out to have changed.
    """

    def __init__(
        self,
        context: TurnContext,
        setup: EnvironmentSetup,
        launch: Launch,
        sandbox: OwnedSandbox,
        kept: Kept | None = None,
    ) -> None:
        self._context = context
        self._backend = setup.sandboxes.backend
        self._is_settled = False
        self._calls_at_check = 0
        self.source = setup.sandboxes.source
        self.setup = setup
        self.kept = kept
        """Owns the sandbox, if that is to outlive the claim."""
        self._launch, self.sandbox = launch, sandbox
        self.lacks_calls = context.thread.unsaved_calls > 0 and not self.files.reused
        """True if some calls' changes are in no checkpoint, and their files are not here."""

    @property
    def files(self) -> Files:
        return self._launch.files

    def launch_early(self) -> None:
        """Starts the sandbox in the background, unless it is likely to need another setup."""
        if self.kept:
            return
        if self.files.reused:
            self.sandbox.set_rights(self._context.journal.rules().rights)
        environment = self.setup.environment
        if self.files.reused or not (environment.setup_script or environment.resume_script):
            self.source.mirror.ensure(self._context.stop)
            self.sandbox.launch_early()

    def settle(self) -> Effective:
        """Fetches the base commit and decides on the environment, which may have to be proved."""
        if not self._is_settled:
            listing = None if self.kept else self._fetch_base()
            self.setup.use(settle_environment(self.setup.sandboxes, listing))
            if keep_environment(thread := self._context.thread, self.setup.environment):
                with self._context.lease.writing():
                    thread.save(update_fields=["sealed_environment"])
            self._is_settled = True
        return self.setup.environment

    def open(self, *, may_ask_model: bool = True) -> list[str]:
        """Gets the files and `sandbox` ready. Returns what the model must be told about them.

        Without `may_ask_model` the environment is not proved, since that can need a repair.
        """
        context, thread = self._context, self._context.thread
        if may_ask_model:
            self.settle()
        else:
            self._fetch_base()
        self._use_setup()
        if self.setup.failed and not self.files.reused:
            context.add_notice(SETUP_FAILED)
        notes, snapshot = [], self._launch.snapshot
        if not self.files.reused:
            notes = build_files(context, self._backend, self.source, self.sandbox, snapshot)
            make_current(context, self.files, snapshot)
        context.stop.check()
        return notes + advise_agent([e for e in thread.left_out if e.saved or self.files.reused])

    def keep(self, lease: SandboxLease, *, is_claimed: bool = False) -> Kept:
        """Hands the opened sandbox to this process's registry, where it outlives the workspace."""
        launch = replace(self._launch, files=replace(self.files, reused=True))
        self.kept = Kept(lease, self.sandbox, launch, self._context.masker, is_claimed=is_claimed)
        registry.add(self.kept)
        return self.kept

    def keep_for_agent(self) -> Kept | None:
        """Keeps the opened sandbox if its thread may have one, and gives it to the agent."""
        context, thread = self._context, self._context.thread
        if not self.kept and registry.is_keeping and not why_not_kept(thread):
            self.sandbox.set_rights(context.journal.rules().rights)  # Before people can reach it.
            with context.lease.writing() as locked:
                lease = SandboxLease.take(locked, KeptSandbox.State.OPEN)
            self.keep(lease, is_claimed=True)
        if kept := self.kept:
            with kept.lock:
                kept.launch = replace(self._launch, files=kept.launch.files)
                kept.masker = context.masker
                if thread.unsaved_edits:  # First, or they would pass for the agent's work.
                    kept.try_to_save()
                    reload_saved(thread)
                kept.agent_is_working = True
            self.sandbox.forget_reported_hosts()
        return kept

    def run_due_scripts(self, notices: list[str]) -> None:
        """Runs the environment's scripts if they are due, and adds what the model must be told."""
        kept, calls = self.kept, self._context.journal.calls_started
        saves = kept.saves if kept else 0
        if kept and not calls and kept.scripts_checked == (self.sandbox.run_id, saves):
            return  # It has not restarted or been edited since the last turn looked.
        self.setup.run_due_scripts(self.sandbox, self.files.name, notices)
        self._calls_at_check = calls
        if kept and self.sandbox.run_id:
            kept.scripts_checked = (self.sandbox.run_id, saves)

    def close(self) -> None:
        if self.kept:
            self.kept.agent_is_working = False
            if self._context.journal.calls_started != self._calls_at_check:
                self.kept.scripts_checked = None
        else:
            self.sandbox.close()

    def _fetch_base(self) -> Listing | None:
        """Brings the base commit to this host. A new thread's base is the tip of its branch."""
        thread, stop = self._context.thread, self._context.stop
        listing = None
        if not (thread.workspace or thread.base_commit or thread.checkpoint):
            self._context.show_progress("Fetching the repository")
            listing = fetch_for(thread, self.source, stop)
            thread.branch, thread.base_commit = listing.resolve(thread.branch)
            if thread.attempt:
                agree_on_base(thread)
        self.source.ensure(thread.base_commit, stop)
        return listing

    def _use_setup(self) -> None:
        """Finds or makes the setup, unless a kept sandbox already has the one that is wanted."""
        launch, environment = self._launch, self.setup.environment
        conditions = conditions_of(self._context.thread, environment)
        inputs = setup_inputs_of(environment)
        is_same = (conditions, inputs) == (launch.conditions, launch.setup_inputs)
        if is_same and not _is_withdrawn(launch.snapshot):
            self.setup.cached = launch.cached
            return
        self._use_snapshot(self.setup.snapshot(), conditions)
        inputs = "" if self.setup.failed else inputs
        self._launch = replace(self._launch, setup_inputs=inputs, cached=self.setup.cached)

    def _use_snapshot(self, snapshot: str, conditions: str) -> None:
        """Replaces the sandbox, and the files if none of their work is unsaved, for a setup."""
        thread, launch = self._context.thread, self._launch
        wanted = (snapshot, self.setup.environment.variables, conditions)
        fits = wanted == (launch.snapshot, launch.variables, launch.conditions)
        # The files of two setups do not mix.
        is_mixed = self.files.reused and snapshot != thread.snapshot
        if fits and (thread.has_unsaved_work or not is_mixed):
            return
        if self.kept:
            end_sandbox(thread, ENVIRONMENT_CHANGED)
            self.kept = None
        self.sandbox.close()
        if not self.files.reused:  # An early launch may have laid them out for the other setup.
            self._backend.remove(self.files.name)
        must_rebuild = is_mixed and not thread.has_unsaved_work
        files = Files.new(thread) if must_rebuild else self.files
        self.sandbox = self.setup.agent_sandbox(files.name, snapshot)
        self._launch = Launch(files, snapshot, self.setup.environment.variables, conditions)


def replay_source(context: TurnContext) -> IsolatedSource:
    """Returns a replay's source. All that one claim makes share a mirror, until one is closed."""
    thread = context.thread
    return IsolatedSource(thread.repository, thread.branch, context.lease.token)


def _is_withdrawn(snapshot: str) -> bool:
    return bool(snapshot) and any_where(CachedSetup, name=snapshot, withdrawn=True)


def find_workspace(context: TurnContext, *, from_scratch: bool = False) -> Workspace:
    """Returns the thread's workspace on this host, not yet opened. The caller must close it."""
    thread, backend = context.thread, get_backend()
    source = replay_source(context) if thread.is_isolated else Source(thread.repository)
    environment = task_environment(thread)
    setup = EnvironmentSetup(context, environment, backend, source, from_scratch=from_scratch)
    if kept := registry.get(thread.pk):
        return Workspace(context, setup, kept.launch, kept.sandbox, kept)
    files = find_files(context, backend)
    snapshot = thread.snapshot if thread.snapshot and backend.has(thread.snapshot) else ""
    launch = Launch(files, snapshot, environment.variables, conditions_of(thread, environment))
    return Workspace(context, setup, launch, setup.agent_sandbox(files.name, snapshot))
