"""Gives a claim's sandboxes their environment: the cached setup, and the scripts that fall due."""

import shlex
from contextlib import closing
from dataclasses import replace

from agent_worker.environment import scripts, snapshot
from agent_worker.environment.due import DueScripts
from agent_worker.errors import TreadleError
from agent_worker.sandbox.backend import Backend, OwnedSandbox
from agent_worker.sandbox.protocol import Command, Rights, Sandbox
from agent_worker.tools import Result
from agent_worker.tools.base import NEW_SANDBOX
from webapp.environments import wording
from webapp.environments.effective import Effective
from webapp.environments.models import CachedSetup
from webapp.lib import disk
from webapp.lib.db.connections import release_connection
from webapp.repos.source import Source
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.references import fetch_references
from webapp.workers.workspace.sandboxes import Sandboxes
from webapp.workers.workspace.scripts import run_script
from webapp.workers.workspace.setup_cache import SETUP_SECONDS, ScriptFailed, SetupCache

RESUME_SECONDS = 300
SETUP_FAILED = "No dependencies are installed, since the setup fails on this task's commit."


class EnvironmentSetup:
    def __init__(
        self,
        context: TurnContext,
        environment: Effective,
        backend: Backend,
        source: Source,
        *,
        from_scratch: bool = False,
    ) -> None:
        self.sandboxes = Sandboxes(context, environment, backend, source, from_scratch)
        self.failed = False
        """True if an automatic setup has failed, so that the task goes on without it."""
        self.due_script_failed = False
        self._context = context
        self._thread = context.thread
        self.cached: CachedSetup | None = None
        self._calls_seen = -1
        self._due = DueScripts()

    @property
    def environment(self) -> Effective:
        return self.sandboxes.environment

    def use(self, environment: Effective) -> None:
        self.sandboxes = replace(self.sandboxes, environment=environment)

    def instructions(self) -> list[str]:
        """Returns what the model is told about the environment."""
        provided = self.cached.provided if self.cached else []
        return wording.for_model(self.environment, provided, [SETUP_FAILED] if self.failed else [])

    def agent_sandbox(self, workspace: str, snapshot_name: str) -> OwnedSandbox:
        references = fetch_references(self._thread, self._context.stop)
        path = self._path_of(snapshot_name)
        return self.sandboxes.for_agent(workspace, snapshot_name, path, references=references)

    def check_sandbox(self, workspace: str, snapshot_name: str) -> OwnedSandbox:
        """Returns one without the other repositories, which the project's own CI lacks too."""
        return self.sandboxes.for_agent(workspace, snapshot_name, self._path_of(snapshot_name))

    def snapshot(self) -> str:
        """Finds or makes the setup for the base commit. Returns its name, or "" with none."""
        self._context.show_progress("Getting the sandbox ready")
        release_connection()
        if not self.environment.setup_script:
            self.sandboxes.backend.prepare(self.environment.settings.image, self._context.stop)
            return ""
        cache = SetupCache(self.sandboxes, self._thread.branch, self._thread.base_commit)
        self.cached = (None if self.sandboxes.from_scratch else cache.find()) or self._make(cache)
        if self.cached is None:
            self.failed = True
            self.use(self.environment.without_setup())
        return self.cached.name if self.cached else ""

    def run_due_scripts(self, sandbox: OwnedSandbox, workspace: str, notices: list[str]) -> None:
        """Runs whichever script is due: after a change to lock files, or in a new sandbox."""
        environment, calls = self.environment, self._context.journal.calls_started
        if not (environment.resume_script or (self.cached and calls != self._calls_seen)):
            return
        self._calls_seen = calls
        due = self._due.find(sandbox, self._context.stop)
        # A replay must not, as it could install the project's later release.
        if self.cached and b"setup" in due and not self._thread.is_isolated:
            sandbox.close()
            notices += [self._set_up_again(workspace, self.cached), NEW_SANDBOX]
            sandbox.close()  # If a person started it meanwhile, its overlay misses those changes.
            snapshot.act(sandbox, "mark_locks", self._context.stop)
            due.append(b"resume")
        is_due = environment.resume_script and b"resume" in due
        if is_due and resume(self._context, environment, sandbox).outcome != "ok":
            # The cause can be the agent's own work, or a workspace that is read-only.
            untouched = not (self._thread.checkpoint or calls or self._thread.is_review)
            may_write = self._context.journal.rules().rights.write
            if untouched and may_write and not environment.is_automatic:
                sandbox.close()  # Or a retry in a kept sandbox would skip the script.
                raise ScriptFailed("resume script")
            self.due_script_failed = True
            notices.append("The environment's resume script failed.")

    def _make(self, cache: SetupCache) -> CachedSetup | None:
        """Returns None if an automatic setup fails, since that never blocks a task."""
        if self._thread.is_isolated or not self.environment.is_automatic:
            return cache.make()
        if not cache.is_known_to_fail():
            try:
                return cache.make()
            except TreadleError as error:
                if disk.as_full_disk(error):
                    raise
            cache.note_failure()
        return None

    def _path_of(self, snapshot_name: str) -> str:
        """Returns the PATH that a setup left, or "" for the usual one."""
        if not snapshot_name:
            return ""
        row = self.cached
        if row is None or row.name != snapshot_name:
            row = CachedSetup.objects.filter(name=snapshot_name).first()
        return row.path if row else ""

    def _set_up_again(self, workspace: str, cached: CachedSetup) -> str:
        """Runs the setup in the task's own workspace, and returns what to tell the model.

        It runs what the agent wrote, so it gets no secret, and only the hosts that it used before.
        """
        egress = self.sandboxes.setup_egress()
        with closing(self.sandboxes.for_setup(workspace, cached.name, egress)) as sandbox:
            sandbox.set_rights(Rights(hosts=frozenset(cached.hosts)))
            title = "Setup again, for the changed lock files"
            with snapshot.as_setup_output(sandbox, protect=True):
                script = scripts.guarded(self.environment.setup_script)
                result = run_script(self._context, sandbox, title, script, SETUP_SECONDS)
            # In a file, since what a script prints must not reach the model as our own word.
            write = ["sh", "-c", "cat >~/setup.log"]
            sandbox.run(Command(write, 30, stdin=result.output.encode(), system=True))
        self.due_script_failed |= result.outcome != "ok"
        outcome = "It succeeded." if result.outcome == "ok" else "It failed; see ~/setup.log."
        return f"Lock files changed, so the environment's setup script was run again. {outcome}"


def resume(context: TurnContext, environment: Effective, sandbox: Sandbox) -> Result:
    """Starts the environment's services, and runs its resume script."""
    title = "Resume script" if environment.definition.resume_script else "Services"
    script = scripts.guarded(environment.resume_script)
    if environment.is_automatic and environment.agent_secrets:
        script = f"unset {shlex.join(environment.agent_secrets)}; {script}"
    with snapshot.as_setup_output(sandbox, protect=False):
        result = run_script(context, sandbox, title, script, RESUME_SECONDS)
    snapshot.act(sandbox, "mark_resumed", context.stop)
    return result
