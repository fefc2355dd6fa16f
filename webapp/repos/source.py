"""A repository's way into a sandbox, and the way of its changes out again."""

from django.conf import settings

from agent_worker.sandbox.protocol import Sandbox
from agent_worker.stop import Stop
from agent_worker.workspace.checkout import changed_submodules, check_out, snapshot
from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.parts import Parts, name_some
from agent_worker.workspace.remote import Listing
from agent_worker.workspace.trees import Tree
from webapp.database import release_connection
from webapp.repos.actions import remember_branches
from webapp.repos.bases import recover_base, store_base
from webapp.repos.file_names import remember_names
from webapp.repos.models import Repository


class Source:
    """A base is a commit, or empty in an empty repository."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.mirror = Mirror(settings.CONFIG.home / "mirrors" / f"{repository.pk}.git")

    def fetch(self, stop: Stop) -> Listing:
        release_connection()
        listing = self.mirror.update(self._repository.remote(), stop)
        remember_branches(self._repository, listing)
        return listing

    def ensure(self, base: str, stop: Stop) -> None:
        """Have the base on this host, even if the remote has lost it."""
        if base and not self.mirror.has(base):
            recover_base(self._repository, self.mirror, base, stop)
        self.mirror.ensure(stop)

    def check_out(
        self, sandbox: Sandbox, branch: str, base: str, saved: Checkpoint | None, stop: Stop
    ) -> list[str]:
        """Fill an empty workspace. Returns what it lacks, for people and the model to be told."""
        parts = Parts(self.mirror, self._repository.submodule_routes(), stop)
        release_connection()
        parts.gather(self._repository.remote(), base, saved)
        check_out(sandbox, self.mirror, branch, base, saved, stop, parts)
        shallow = ["The repository is a shallow clone: its history is cut short."]
        return parts.notes() + shallow * bool(self.mirror.shallow())

    def snapshot(self, sandbox: Sandbox, base: str) -> Checkpoint:
        return snapshot(sandbox, base)

    def unrecorded(self, sandbox: Sandbox, base: str) -> list[str]:
        """Notes on work in the sandbox that a snapshot leaves out."""
        has_submodules = base and Tree(self.mirror.path, base).pins()
        if not (has_submodules and (paths := changed_submodules(sandbox, base))):
            return []
        return [
            f"Changes inside submodules are in neither the diff nor a checkpoint: "
            f"{name_some(paths)}. They last only as long as this workspace. To keep them, run a "
            "task on the submodule's own repository."
        ]

    def patch(self, state: Checkpoint, base: str) -> bytes:
        """Verifies the snapshot, and sees to it that its base is kept."""
        patch = state.verified_patch(self.mirror, base)
        if base:
            store_base(self._repository, self.mirror, base)
            remember_names(self._repository, self.mirror, base)
        return patch
