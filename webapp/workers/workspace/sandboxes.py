"""Makes the sandboxes of an environment: those for its setup, and those for the agent."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from django.conf import settings
from django.db import connection

from agent_worker.environment import mirrors, snapshot
from agent_worker.events import HostSeen
from agent_worker.sandbox.backend import Backend, OwnedSandbox, Spec
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.protocol import CERTIFICATES, Rights
from agent_worker.sandbox.toolchains import find_toolchains
from webapp.environments.effective import Effective
from webapp.repos.source import Source
from webapp.workers.kept.registry import registry
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.names import workspace_name

# How programs are told which authorities to trust.
_CA_VARIABLES = [
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
    "npm_config_cafile",
]


@dataclass(frozen=True)
class Sandboxes:
    context: TurnContext
    environment: Effective
    backend: Backend
    source: Source
    from_scratch: bool = False
    """Whether to trust no cached setup or earlier proof, as when a person tests an environment."""

    def for_agent(
        self,
        workspace: str,
        snapshot_name: str,
        path: str,
        *,
        note_hosts: bool = True,
        references: Mapping[str, Path] | None = None,
    ) -> OwnedSandbox:
        """Returns a sandbox with the variables and secrets that the agent may have."""
        hosts = self.environment.settings.hosts_for_agent() or self.environment.setup_hosts
        spec = self._spec(workspace, snapshot_name, hosts)
        secrets = {} if self.context.thread.is_on_a_fork else self.environment.agent_secrets
        variables = {**spec.variables, **secrets, **({"PATH": path} if path else {})}
        egress = Egress(settings.CONFIG.private(), self._note_host if note_hosts else None)
        return self.backend.sandbox(
            replace(spec, variables=variables, references=references or {}), egress
        )

    def for_setup(self, workspace: str, snapshot_name: str, egress: Egress) -> OwnedSandbox:
        spec = self._spec(workspace, snapshot_name, self.environment.setup_hosts)
        return self.backend.sandbox(replace(spec, setting_up=True), egress)

    def setup_egress(self) -> Egress:
        return Egress(settings.CONFIG.private(), self._note_setup_host)

    @contextmanager
    def scratch_name(self) -> Iterator[str]:
        """Yields the name of a new workspace, and removes that afterwards."""
        name = workspace_name(self.context.thread.pk, uuid.uuid4())
        try:
            yield name
        finally:
            self.backend.remove(name)

    @contextmanager
    def ready_for_setup(
        self, branch: str, commit: str, hosts: Iterable[str], egress: Egress
    ) -> Iterator[OwnedSandbox]:
        """Yields a clean checkout of its own, so that no task's changes reach the cache."""
        stop = self.context.stop
        with self.scratch_name() as name, closing(self.for_setup(name, "", egress)) as sandbox:
            self.source.check_out(sandbox, branch, commit, None, stop)
            snapshot.act(sandbox, "begin", stop)
            sandbox.set_rights(Rights(hosts=frozenset(hosts)))
            yield sandbox

    def _spec(self, workspace: str, snapshot_name: str, hosts: Iterable[str]) -> Spec:
        chosen = self.context.thread.repository.toolchains
        bundle = Path(os.environ.get("SSL_CERT_FILE", ""))
        certificates = bundle.read_text(errors="replace") if bundle.is_file() else ""
        trust = dict.fromkeys(_CA_VARIABLES, CERTIFICATES) if certificates else {}
        return Spec(
            workspace,
            self.source.mirror.objects,
            self.environment.settings.image,
            [each for each in find_toolchains(Path.home()) if each.name in chosen],
            trust
            | mirrors.variables(hosts, settings.CONFIG.private())
            | self.environment.variables,
            certificates,
            snapshot_name,
        )

    def _note_host(self, host: str, allowed: bool, reason: str) -> None:
        kept = registry.find(self.context.thread.pk)
        mask = (kept or self.context).masker.mask
        seen = HostSeen(host=mask(host), allowed=allowed, reason=mask(reason))
        if kept:  # The claim may have ended long ago.
            with closing(connection):
                kept.add_events([seen])
        else:
            self.context.journal.add_aside(seen)

    def _note_setup_host(self, host: str, allowed: bool, reason: str) -> None:
        reason = reason or "The setup may not reach it. See the repository's environment"
        self._note_host(host, allowed, "" if allowed else reason)
