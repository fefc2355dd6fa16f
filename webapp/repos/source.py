"""Brings a repository's files from its remote into a sandbox."""

import shutil
from collections.abc import Iterable

from django.conf import settings

from agent_worker.lib.stop import Stop
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.workspace.ancestors import copy_ancestors
from agent_worker.workspace.checkout import check_out
from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.parts import Parts
from agent_worker.workspace.remote import Listing
from webapp.lib.db.connections import release_connection
from webapp.repos.actions import remember_branches
from webapp.repos.bases import recover_base, store_base
from webapp.repos.file_names import remember_names
from webapp.repos.models import Repository


class Source:
    """Fetches and checks out one repository. A `base` is a commit, or empty if there is none."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.whole = Mirror(settings.CONFIG.home / "mirrors" / f"{repository.pk}.git")
        """All that this host has fetched."""
        self.mirror = self.whole
        """What sandboxes can read."""

    def fetch(self, stop: Stop) -> Listing:
        release_connection()
        listing = self.whole.update(self._repository.remote(), stop)
        remember_branches(self._repository, listing)
        return listing

    def ensure(self, base: str, stop: Stop) -> None:
        """Makes sure that this host has the base commit, even if the remote has lost it."""
        if base and not self.whole.has(base):
            recover_base(self._repository, self.whole, base, stop)
        self.mirror.ensure(stop)

    def check_out(
        self, sandbox: Sandbox, branch: str, base: str, saved: Checkpoint | None, stop: Stop
    ) -> list[str]:
        """Fills an empty workspace. Returns notes on what it lacks, for users and the model."""
        parts = Parts(self.whole, self._repository.submodule_routes(), stop)
        release_connection()
        parts.gather(self._repository.remote(), base, saved)
        check_out(sandbox, self.mirror, branch, base, saved, stop, parts)
        notes = parts.notes()
        if self.mirror.shallow():
            return [*notes, "The repository is a shallow clone: its history is cut short."]
        return notes

    def keep(self, base: str, others: Iterable[str]) -> None:
        """Stores the commits that a checkpoint builds on, in case the remote loses them."""
        for commit in filter(None, (base, *others)):
            store_base(self._repository, self.mirror, commit)
        if base:
            remember_names(self._repository, self.mirror, base)


class IsolatedSource(Source):
    """Shows sandboxes only the base commit and its ancestors, in a mirror of its own.

    Submodules and LFS need nothing more: a checkout gets only the history of each pinned commit,
    and the objects that its files point to. `owner` begins with the lease of the claim that
    uses it, which must close it.
    """

    def __init__(self, repository: Repository, branch: str, owner: object) -> None:
        super().__init__(repository)
        self._branch = branch
        self.mirror = Mirror(self.whole.path.with_suffix(f".only-{owner}.git"))

    def ensure(self, base: str, stop: Stop) -> None:
        if not self.mirror.has(base):
            super().ensure(base, stop)
            release_connection()
            copy_ancestors(self.whole, base, self._branch, self.mirror, stop)

    def keep(self, base: str, others: Iterable[str]) -> None:
        """Stores nothing, as no work is ever continued or published from here."""

    def close(self) -> None:
        shutil.rmtree(self.mirror.path, ignore_errors=True)
