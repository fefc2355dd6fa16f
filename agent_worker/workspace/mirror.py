"""A host's copy of a remote, shared by its threads. It holds no credential and no agent's work."""

import fcntl
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from agent_worker.lib.files import write_atomically
from agent_worker.lib.stop import POLL_SECONDS, Stop
from agent_worker.workspace.git import GitError, git
from agent_worker.workspace.remote import Listing, Remote
from agent_worker.workspace.size import within_size

REMOTE_HEAD = "refs/remote-head"
_CONFIG = {
    # Checkouts borrow objects from here, so none may ever be dropped.
    "gc.pruneExpire": "never",
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
}
# With these limits git streams large files, which bounds its memory.
_BORROWER_CONFIG = """[core]
bare = true
bigFileThreshold = 16m
packedGitWindowSize = 4m
packedGitLimit = 16m
"""


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.objects = path / "objects"
        self._fetched: dict[str, str] = {}
        """The refs after this object's last update."""

    def update(self, remote: Remote, stop: Stop) -> Listing:
        """Fetches from the remote. Afterwards the mirror has every commit in the listing."""
        listing = remote.listing(stop)
        with self._locked(stop):
            if (refs := self._refs()) != listing.refs:
                # We hold the mirror's lock, so git's own were left by a crash.
                for stale in [*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")]:
                    stale.unlink()
                specs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
                specs += [f"+HEAD:{REMOTE_HEAD}"] if "HEAD" in listing.refs else []
                self._fetch(remote, ["--prune"], specs, stop)
                if "HEAD" not in listing.refs:
                    git(self.path, "update-ref", "-d", REMOTE_HEAD)
                refs = self._refs()
            self._fetched = refs
            return Listing(refs, listing.head)

    def adopt(self, listing: Listing) -> None:
        """Takes what another object's `update` of the same folder returned for its own."""
        self._fetched = listing.refs

    def fetch_commit(self, remote: Remote, commit: str, stop: Stop) -> None:
        """Fetches a commit from the remote, unless the mirror has it already."""
        if not self.has(f"{commit}^{{commit}}"):
            self.update(remote, stop)
        if not self.has(f"{commit}^{{commit}}"):
            # The commit is on no branch, as can happen with a pull request.
            with self._locked(stop), suppress(GitError):
                self._fetch(remote, [], [commit], stop)
            if not self.has(f"{commit}^{{commit}}"):
                raise GitError(f"{remote.url} lacks the commit {commit}. Was it pushed?")

    def fetch_from_fork(self, fork: Remote, commit: str, stop: Stop) -> None:
        """Fetches one commit and its history. The fork's branches and tags stay out."""
        if not self.has(f"{commit}^{{commit}}"):
            with self._locked(stop):
                self._fetch(fork, ["--no-tags"], [commit], stop)

    def ensure(self, stop: Stop) -> None:
        """Creates the mirror if it is missing, so that a sandbox can mount it."""
        if not self._exists():
            with self._locked(stop):
                pass

    def has(self, commit: str) -> bool:
        if not self._exists():
            return False
        if commit in self._fetched.values():
            return True
        found = git(self.path, "cat-file", "--batch-check", stdin=f"{commit}\n".encode())
        return not found.endswith(b"missing\n")

    def has_on_default_branch(self, path: str) -> bool:
        """Says whether the remote's default branch had this file at the last update."""
        return self.has(f"{REMOTE_HEAD}:{path}")

    def shallow(self) -> str:
        """Returns git's `shallow` file, which lists the commits at which history is cut."""
        path = self.path / "shallow"
        return path.read_text() if path.exists() else ""

    def checkout_refs(self) -> dict[str, str]:
        """Returns the refs that a fresh clone would have."""
        refs = dict(self._fetched) or self._refs()
        refs.pop("HEAD", None)
        return {ref.replace("refs/heads/", "refs/remotes/origin/", 1): v for ref, v in refs.items()}

    @contextmanager
    def pack(
        self,
        commit: str,
        without: Iterable[str],
        also: Iterable[str] = (),
        stop: Stop | None = None,
    ) -> Iterator[IO[bytes]]:
        """Packs commits and their history, less what `without` reaches."""
        left_out = (f"^{each}" for each in without if self.has(each))
        revisions = "".join(f"{each}\n" for each in (commit, *also, *left_out))
        with tempfile.TemporaryDirectory(dir=self.path) as folder:
            arguments = ("pack-objects", "-q", "--revs", f"{folder}/p")
            git(self.path, *arguments, stdin=revisions.encode(), stop=stop)
            with next(Path(folder).glob("*.pack")).open("rb") as file:
                yield file

    def restore(self, pack: IO[bytes], shallow: str, stop: Stop) -> None:
        """Imports a pack that `pack` made, here or on another host."""
        with self._locked(stop), within_size(self.objects, stop) as watched:
            # First, since a commit that the mirror has is taken to be complete.
            if cuts := sorted({*self.shallow().split(), *shallow.split()}):
                write_atomically(self.path / "shallow", "".join(f"{cut}\n" for cut in cuts), 0o644)
            git(self.path, "index-pack", "--stdin", stdin=pack, stop=watched)

    @contextmanager
    def borrowed(self) -> Iterator[Path]:
        """Yields a throwaway repository that reads the mirror's objects but never adds to them."""
        with tempfile.TemporaryDirectory(prefix="treadle-") as name:
            folder = Path(name)
            for part in ("objects/info", "objects/pack", "refs"):  # `git init` takes longer.
                (folder / part).mkdir(parents=True)
            (folder / "HEAD").write_text("ref: refs/heads/main\n")
            (folder / "objects/info/alternates").write_bytes(bytes(self.objects) + b"\n")
            (folder / "config").write_text(_BORROWER_CONFIG)
            if cuts := self.shallow():
                (folder / "shallow").write_text(cuts)
            yield folder

    def _fetch(self, remote: Remote, options: list[str], specs: list[str], stop: Stop) -> None:
        # Kept as one pack. Unpacked, a fetch that is cut short leaves a commit without its files.
        command = ["fetch", "-q", "--keep", "--update-shallow", *options]
        with within_size(self.objects, stop) as watched:
            remote.run(self.path, command, specs, watched)

    def _exists(self) -> bool:
        return (self.path / "ready").exists()

    def _refs(self) -> dict[str, str]:
        output = git(self.path, "for-each-ref", "--format=%(refname) %(objectname)")
        pairs = (line.split(" ") for line in output.decode(errors="replace").split("\n") if line)
        return {"HEAD" if name == REMOTE_HEAD else name: value for name, value in pairs}

    @contextmanager
    def _locked(self, stop: Stop) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / "treadle.flock").open("w") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    stop.sleep(POLL_SECONDS / 4)
            if not self._exists():
                # Readable whatever the umask, since a sandbox can run as another user.
                git(self.path, "init", "-q", "--bare", "--template=", "--shared=0644")
                for key, value in _CONFIG.items():
                    git(self.path, "config", key, value)
                (self.path / "ready").touch()
            yield
