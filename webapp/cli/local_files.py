"""Records a checkout's files as git objects, in an index and an object folder of its own."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent_worker.errors import TreadleError
from agent_worker.workspace.checkpoint import MAX_BYTES
from agent_worker.workspace.diff import paths_in
from agent_worker.workspace.guest.files import dependency_folder
from agent_worker.workspace.parts import name_some
from agent_worker.workspace.trees import Pointer
from webapp.cli.checkout import git, say
from webapp.cli.patches import APPLY, checked_git, listed
from webapp.cli.submodules import is_checked_out

_SECRET_NAME = re.compile(
    r"(?!.*\.(example|sample|template|dist)$)"
    r"(\.env(\..*)?|.*\.env|\.envrc|\.(netrc|npmrc|pypirc|pgpass|git-credentials)|"
    r"id_(rsa|dsa|ecdsa|ed25519)|credentials(\.json)?|.*\.(pem|key|p12|pfx|tfstate|tfvars))",
    re.IGNORECASE,
)
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.safecrlf": "false",
    "core.splitIndex": "false",
    # git-lfs would write to the checkout's own store. A checkpoint holds such files whole.
    "filter.lfs.process": "",
    "filter.lfs.clean": "",
    "filter.lfs.required": "false",
}
_RAW_CHANGE = r":(\d+) (\d+) (\w+) (\w+) \w\0([^\0]+)\0"
_GITLINK = "160000"


class Scratch:
    """Reads the checkout's repository, and writes only to `folder`."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder
        self.left_out: dict[str, list[str]] = {}
        """The paths that `work_tree` has left out, by the reason."""
        (folder / "objects/info").mkdir(parents=True)
        (folder / "objects/info/alternates").write_bytes(bytes(self._own("objects")) + b"\n")
        self._env = {"GIT_OBJECT_DIRECTORY": f"{folder}/objects", "GIT_INDEX_FILE": f"{folder}/i"}
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        self._env["GIT_CONFIG_COUNT"] = str(first + len(_SETTINGS))
        for number, (key, value) in enumerate(_SETTINGS.items(), first):
            self._env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return checked_git(self._root, *arguments, stdin=stdin, **self._env)

    def line(self, *arguments: str, stdin: bytes = b"") -> str:
        return self.git(*arguments, stdin=stdin).decode().strip()

    def paths(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        return os.fsdecode(self.git(*arguments, stdin=stdin)).split("\0")[:-1]

    def changed(self, old: str, new: str) -> list[str]:
        return self.paths("diff-tree", "-r", "-z", "--name-only", old, new)

    def work_tree(self, base: str) -> str:
        """Returns the tree that `git add -A` would stage, less what must not or cannot be sent."""
        with suppress(FileNotFoundError):  # With its date, by which git knows what to read again.
            shutil.copy2(self._own("index"), self._env["GIT_INDEX_FILE"])
        if unmerged := self.paths("diff-files", "-z", "--name-only", "--diff-filter=U"):
            raise TreadleError(f"First resolve the conflicts in {name_some(unmerged)}.")
        new = self._untracked()
        self._refuse_huge([*new, *self.paths("diff-files", "-z", "--name-only")])
        self.git("add", "--update")
        self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=listed(new))
        changes = os.fsdecode(self.git("diff-index", "--cached", "-z", "--no-renames", base))
        found = re.findall(_RAW_CHANGE, changes)
        self._set_entries([*self._lfs_entries(found), *self._unpushed_pins(found)])
        self._note_dirty_submodules()
        return self.line("write-tree")

    def patched(self, commit: str, sections: list[bytes]) -> str:
        """Returns the commit's tree with those sections of a patch that it can still take."""
        self.git("read-tree", commit)
        pins = re.findall(r"160000 \w+ 0\t([^\0]+)\0", os.fsdecode(self.git("ls-files", "-sz")))
        inside = tuple(f"{path}/" for path in pins)
        sections = [each for each in sections if not paths_in(each)[1].startswith(inside)]
        if sections and not self._apply(b"".join(sections)):
            for each in sections:
                self._apply(each)
        return self.line("write-tree")

    def _apply(self, patch: bytes) -> bool:
        return not git(self._root, *APPLY, "--cached", stdin=patch, **self._env).returncode

    def _own(self, name: str) -> Path:
        return self._root / say(self._root, "rev-parse", "--git-path", name)

    def _leave_out(self, path: str, reason: str) -> None:
        if path not in (paths := self.left_out.setdefault(reason, [])):
            paths.append(path)

    def _untracked(self) -> list[str]:
        kept = []
        for path in self.paths("ls-files", "-z", "--others", "--exclude-standard"):
            if path.endswith("/"):
                self._leave_out(path, "A repository inside the checkout is not sent.")
            elif folder := dependency_folder(self._root, path):
                self._leave_out(f"{folder}/", "Installed packages are not sent.")
            elif _SECRET_NAME.fullmatch(path.rpartition("/")[2]):
                self._leave_out(path, "Such a file may hold secrets. To send it, `git add` it.")
            else:
                kept.append(path)
        return kept

    def _refuse_huge(self, paths: Iterable[str]) -> None:
        """Refuses by the sizes on disk, so that git never reads what could not be sent."""
        files = (path for path in paths if os.path.lexists(self._root / path))
        sizes = {path: (self._root / path).lstat().st_size for path in files}
        if max(sizes.values(), default=0) > MAX_BYTES or sum(sizes.values()) > 4 * MAX_BYTES:
            largest = name_some(sorted(sizes, key=sizes.__getitem__, reverse=True)[:3])
            raise TreadleError(
                f"The local changes are too large to send. The largest files are {largest}. "
                "Have git ignore what the task does not need."
            )

    def _lfs_entries(self, changes: list[tuple[str, ...]]) -> Iterator[tuple[str, str, str]]:
        """Yields changed LFS files with their content, and unchanged ones with their pointer."""
        files = {each[4]: each for each in changes if each[1].startswith("100")}
        fields = self.paths("check-attr", "-z", "--stdin", "filter", stdin=listed(files))
        for path, value in zip(fields[::3], fields[2::3], strict=True):
            if value != "lfs" or not (self._root / path).is_file():
                continue
            self._refuse_huge([path])
            _, mode, old, _, _ = files[path]
            content = (self._root / path).read_bytes()
            pointer = self.line("hash-object", "--stdin", stdin=Pointer.to(content).text())
            if pointer != old:
                old = self.line("hash-object", "-w", "--stdin", stdin=content)
            yield mode, old, path

    def _unpushed_pins(self, changes: list[tuple[str, ...]]) -> Iterator[tuple[str, str, str]]:
        """Yields the base's entry for each submodule that is on a commit that no worker can get."""
        for old_mode, mode, old, new, path in changes:
            if mode != _GITLINK or not is_checked_out(folder := self._root / path):
                continue
            if say(folder, "rev-list", "-1", new, "--not", "--remotes"):
                self._leave_out(path, "A submodule's commits must be pushed first.")
                yield old_mode, old, path

    def _note_dirty_submodules(self) -> None:
        staged = os.fsdecode(self.git("ls-files", "-sz"))
        for path in re.findall(r"160000 \w+ 0\t([^\0]+)\0", staged):
            if is_checked_out(self._root / path) and is_dirty(self._root / path):
                self._leave_out(path, "Edits inside a submodule are not sent.")

    def _set_entries(self, entries: Iterable[tuple[str, str, str]]) -> None:
        lines = listed(f"{mode} {oid}\t{path}" for mode, oid, path in entries)
        self.git("update-index", "-z", "--index-info", stdin=lines)


def is_dirty(root: Path) -> bool:
    status = ("--no-optional-locks", "status", "--porcelain", "--untracked-files=normal")
    return bool(say(root, *status))


@contextmanager
def scratch_for(root: Path) -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="treadle-") as folder:
        yield Scratch(root, Path(folder))
