"""Finds the cached setup of a commit, or runs the setup script to make it."""

import hashlib
import json
import uuid
from datetime import timedelta

from django.conf import settings
from django.utils import timezone
from django.utils.functional import cached_property

from agent_worker.environment import runtimes, scripts, snapshot
from agent_worker.errors import TreadleError
from agent_worker.lib.masking import spellings
from agent_worker.workspace.git import GitError, git
from webapp.environments.effective import within_limit
from webapp.environments.models import CachedSetup, stored_environment
from webapp.lib.db.connections import release_connection
from webapp.repos.models import Repository
from webapp.workers.workspace.sandboxes import Sandboxes
from webapp.workers.workspace.scripts import run_script

SETUP_SECONDS = 3600
AUTOMATIC_SETUP_SECONDS = 1200
REST_AFTER_FAILURE = timedelta(minutes=15)


class ScriptFailed(TreadleError):
    def __init__(self, script: str, output: str = "", hosts: list[str] | None = None) -> None:
        super().__init__(
            f"The environment's {script} failed, so the model was not asked. Its log is above. "
            "Fix it on the repository's Environment page, then retry."
        )
        self.script = script
        self.output = output
        self.hosts = hosts or []


def digest(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _default_ref(repository: Repository) -> str:
    """Returns the mirror's name for the default branch."""
    default = repository.default_branch
    return "refs/remote-head" if default == "HEAD" else f"refs/heads/{default}"


class SetupCache:
    def __init__(self, sandboxes: Sandboxes, branch: str, commit: str) -> None:
        self._sandboxes = sandboxes
        self._context, self._environment = sandboxes.context, sandboxes.environment
        self._repository = sandboxes.context.thread.repository
        self._branch, self._commit = branch, commit
        self._only_for = commit if sandboxes.context.thread.is_isolated else ""
        """A setup can hold a build of its commit, so an eval shares none with other commits."""
        self._rows = CachedSetup.objects.filter(environment__repository=self._repository)

    def find(self) -> CachedSetup | None:
        """Returns a cached setup that this host has. A thread keeps its own, however old."""
        oldest = timezone.now() - timedelta(days=self._environment.settings.cache_days)
        # Another branch may use the default branch's setup, and never the other way round.
        keys = [self._key_for(""), self._key]
        rows = list(self._rows.filter(key__in=keys, withdrawn=False, failed=False).order_by("-pk"))
        own = [row for row in rows if row.name == self._context.thread.snapshot]
        usable = own + [row for row in rows if row.created_at > oldest]
        return next((row for row in usable if self._sandboxes.backend.has(row.name)), None)

    def is_known_to_fail(self) -> bool:
        """Says whether it failed on these lock files, in the proof or a short while ago."""
        report = self._environment.report
        is_failed = report and report.proof and report.proof.failed_script == "setup"
        if report and is_failed and report.locks == digest(self._locks):
            return True
        since = timezone.now() - REST_AFTER_FAILURE
        failures = self._rows.filter(key=self._key, failed=True, withdrawn=False)
        return failures.filter(created_at__gt=since).exists()

    def note_failure(self) -> None:
        self._rows.filter(key=self._key, failed=True).delete()
        self._record(failed=True)

    def make(self) -> CachedSetup:
        """Runs the setup script and keeps its result. Raises ScriptFailed."""
        context, environment, stop = self._context, self._environment, self._context.stop
        secrets = environment.setup_secrets if self._on_default_branch else {}
        withheld = environment.setup_secrets and environment.settings.secrets and not secrets
        title = "Setup, without secrets on this branch" if withheld else "Setup"
        seconds = AUTOMATIC_SETUP_SECONDS if environment.is_automatic else SETUP_SECONDS
        egress = self._sandboxes.setup_egress()
        ready = self._sandboxes.ready_for_setup(self._branch, self._commit, self._hosts(), egress)
        with ready as sandbox:
            script = scripts.recording_path(environment.setup_script)
            result = run_script(context, sandbox, title, script, seconds, secrets)
            if result.outcome != "ok":
                raise ScriptFailed("setup", result.output, egress.contacted)
            context.show_progress("Keeping the setup for later tasks")
            spelled = [each for value in secrets.values() for each in spellings(value)]
            path = scripts.recorded_path(sandbox, spelled, stop)
            wanted, provided = environment.definition, []
            if wanted.runtimes or wanted.services:
                provided = [e.sentence for e in runtimes.provided(sandbox, wanted.runtimes, stop)]
            can_mount = self._sandboxes.backend.can_mount_layers
            has_layers = snapshot.pack(sandbox, spelled, stop, can_mount)
            # Recorded first, so that a snapshot which a crash leaves behind is reclaimed.
            row = self._record(hosts=egress.contacted, path=path, provided=provided)
            sandbox.keep_as(row.name, layers=has_layers)
        return row

    def _record(self, **fields: object) -> CachedSetup:
        owner, name = stored_environment(self._repository), f"setup-{uuid.uuid4()}"
        row = owner.cached.create(key=self._key, name=name, only_for=self._only_for, **fields)
        release_connection()
        return row

    def _hosts(self) -> tuple[str, ...]:
        """Holds an automatic setup of another branch to the hosts that the default branch's used.

        No admin has agreed to run that branch's code with a network, and a stranger may have
        written it.
        """
        report = self._environment.report
        if self._environment.is_automatic and not self._on_default_branch:
            proved = report.proof.hosts if report and report.proof else []
            return within_limit(proved, self._environment.setup_hosts)
        return self._environment.setup_hosts

    @cached_property
    def _key(self) -> str:
        return self._key_for("" if self._on_default_branch else self._branch)

    def _key_for(self, branch: str) -> str:
        environment = self._environment
        parts = [self._image, branch, self._locks, self._repository.toolchains]
        parts += [environment.setup_script, environment.variables, environment.setup_hosts]
        parts += [environment.setup_secrets, settings.SECRET_KEY]
        return digest([*parts, self._only_for] if self._only_for else parts)

    @cached_property
    def _image(self) -> str:
        return self._sandboxes.backend.prepare(self._environment.settings.image, self._context.stop)

    @cached_property
    def _locks(self) -> list[str]:
        return snapshot.lock_files(self._sandboxes.source.mirror, self._commit)

    @cached_property
    def _on_default_branch(self) -> bool:
        mirror, tip = self._sandboxes.source.mirror, _default_ref(self._repository)
        try:
            git(mirror.path, "merge-base", "--is-ancestor", self._commit, tip)
        except GitError:
            return False
        return True
