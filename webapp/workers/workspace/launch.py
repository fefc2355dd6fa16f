"""What a sandbox was made from, to tell whether a kept one still fits its thread."""

from dataclasses import dataclass

from agent_worker.environment import mirrors
from webapp.environments.effective import Effective
from webapp.environments.models import CachedSetup
from webapp.threads.models import Thread
from webapp.workers.workspace.files import Files
from webapp.workers.workspace.references import readable_references
from webapp.workers.workspace.setup_cache import digest

ENVIRONMENT_CHANGED = "The sandbox ended, as the repository's environment has changed."


@dataclass(frozen=True)
class Launch:
    files: Files
    snapshot: str
    variables: dict[str, str]
    conditions: str
    """From `conditions_of`."""
    setup_inputs: str = ""
    """From `setup_inputs_of`, once the setup has been found or made."""
    cached: CachedSetup | None = None


def conditions_of(thread: Thread, environment: Effective) -> str:
    """Returns a digest of the settings that a sandbox takes up only as it starts."""
    repository = thread.repository
    hosts = environment.settings.hosts_for_agent() or environment.setup_hosts
    readable = [each.pk for each in readable_references(thread)]
    parts: list[object] = [environment.variables, environment.agent_secrets]
    parts += [environment.settings.image, environment.resume_script]
    parts += [repository.toolchains, repository.detached, readable]
    return digest([*parts, mirrors.variables(hosts)])


def setup_inputs_of(environment: Effective) -> str:
    """Returns a digest of what else decides on the setup of one commit."""
    return digest([environment.setup_script, environment.setup_hosts, environment.setup_secrets])
