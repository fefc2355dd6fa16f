"""The ways to a submodule, with a forge's token fetched only for the one that is needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from agent_worker.workspace.git import GitError
from agent_worker.workspace.remote import Remote
from agent_worker.workspace.submodules import Routes
from agent_worker.workspace.trees import Submodule
from webapp.forges.protocol import ForgeError


@dataclass(frozen=True)
class SigningRoutes(Routes):
    signed_in: Mapping[Remote, Callable[[], Remote]] = field(default_factory=dict)
    """For each of `attached`, how to get it with its credential."""

    def to(self, submodule: Submodule, parent: Remote) -> list[Remote]:
        found = super().to(submodule, parent)
        try:
            return [self.signed_in[way]() if way in self.signed_in else way for way in found]
        except ForgeError as error:
            raise GitError(str(error)) from None
