"""Separates the output of an environment's scripts from the task's own work.

A file that a script made is left out of the diff for as long as nobody changes it.
It runs in the workspace.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOCK_FILES = r"""
[^/]+\.lockb? \.(nvmrc|tool-versions) \.(python|node|go|ruby|java)-version \.?mise\.toml
[^/]*(requirements|constraints)([^/]*|/[^/]+)\.(txt|in) setup\.(py|cfg) Pipfile tox\.ini
(pyproject|tox|hatch|uv|poetry|pylock[^/]*)\.toml
(package|package-lock|npm-shrinkwrap)\.json pnpm-(lock|workspace)\.yaml \.npmrc \.yarnrc(\.yml)?
go\.(mod|sum|work|work\.sum) Cargo\.toml rust-toolchain(\.toml)? Gemfile [^/]+\.gemspec
pom\.xml (build|settings)\.gradle(\.kts)? (gradle|gradle-wrapper|maven-wrapper)\.properties
[^/]+\.versions\.toml gradle\.lockfile composer\.json
"""
LOCK_FILE = re.compile(f"(^|/)({'|'.join(_LOCK_FILES.split())})$")
LISTING = ("ls-files", "-zco", "-x", "node_modules", "-x", "site-packages", "--exclude-standard")
"""How git lists the files among which lock files count."""
LOCKS = ".treadle-locks"
FOUND_SECRET = 3
IS_LARGE = 4
# What is smaller is copied even where it could be mounted, as a mounted folder cannot be renamed.
LARGE_FILES, LARGE_BYTES = 500, 20 * 1024**2
BEGAN, RESUMED = Path("/tmp/.treadle-began"), Path("/tmp/.treadle-resumed")


def signature(path: str) -> list[int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_mode]


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def attributes(path: bytes) -> bytes:
    """Returns a file's extended attributes. `wget --xattr` puts its URL there, token and all."""
    found = b""
    with suppress(OSError):  # The file system has none.
        for name in os.listxattr(path, follow_symlinks=False):
            found += os.fsencode(name)
            with suppress(OSError):  # One that cannot be read must not hide the others.
                found += os.getxattr(path, name, follow_symlinks=False)
    return found


def is_large(path: str) -> bool:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    size = 0
    for count, each in enumerate(chain([path], [] if Path(path).is_symlink() else inside)):
        size += (signature(str(each)) or [0])[0]
        if count >= LARGE_FILES or size >= LARGE_BYTES:
            return True
    return False


def keep_only(paths: list[str]) -> None:
    """Deletes everything in the current folder but these paths.

    Their folders become writable, since a task's files are checked out on top of them.
    """
    closed = ["find", ".", "-type", "d", "!", "-perm", "-u=rwx"]
    subprocess.run([*closed, "-exec", "chmod", "u+rwx", "{}", ";"], check=True)
    kept = set(map(Path, paths))
    parents = {Path(), *(parent for path in kept for parent in path.parents)}
    others = {each for parent in parents for each in parent.iterdir()} - kept - parents
    names = b"\0".join(os.fsencode(f"./{each}") for each in others)
    subprocess.run(["xargs", "-0r", "rm", "-rf"], input=names, check=True)


def git_in(folder: str, *arguments: str) -> list[str]:
    done = subprocess.run(["git", "-C", f"./{folder}", *arguments], capture_output=True)
    return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]


class Workspace:
    def __init__(self, state: Path, cache: Path) -> None:
        self.state, self.cache, self.home = state, cache, Path.home()
        self.locks = self.home / LOCKS

    def git(self, *arguments: str, stdin: Iterable[str] = ()) -> list[str]:
        """Runs git on Treadle's own index, which holds the base whatever happened to .git."""
        env = {"PATH": os.environ["PATH"], "GIT_DIR": f"{self.state}/git", "GIT_WORK_TREE": "."}
        names = b"\0".join(map(os.fsencode, stdin))
        done = subprocess.run(["git", *arguments], env=env, input=names, capture_output=True)
        return [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]

    def submodules(self, parent: str = "") -> list[str]:
        """Lists the checked-out submodules, each with a trailing slash."""
        ask = ("ls-files", "-z", "--stage")
        entries = git_in(parent, *ask) if parent else self.git(*ask)
        paths = (parent + each.partition("\t")[2] for each in entries if each.startswith("160000"))
        found = [f"{path}/" for path in paths if Path(path, ".git").exists()]
        return found + [inner for folder in found for inner in self.submodules(folder)]

    def in_submodules(self, *options: str) -> list[str]:
        ask = ("ls-files", "-z", *options)
        return [folder + path for folder in self.submodules() for path in git_in(folder, *ask)]

    def untracked(self) -> set[str]:
        """Returns the untracked files that are not ignored, in nested repositories too."""
        found = set()
        others = ("--others", "--exclude-standard")
        for path in self.git("ls-files", "-z", *others) + self.in_submodules(*others):
            if not path.endswith("/"):
                found.add(path)
            for folder, folders, names in os.walk(path) if path.endswith("/") else ():
                folders[:] = [name for name in folders if name != ".git"]
                links = [name for name in folders if Path(folder, name).is_symlink()]
                found.update(str(Path(folder, name)) for name in names + links)
        return found

    def tracked(self, *options: str) -> list[str]:
        return self.git("ls-files", "-z", *options) + self.in_submodules(*options)

    def load(self, name: str) -> dict[str, list[int] | None]:
        try:
            return dict(json.loads((self.state / name).read_text()))
        except (OSError, ValueError, TypeError):
            return {}

    def save(self, name: str, paths: Iterable[str]) -> None:
        draft = self.state / f"{name}.new"  # Half of a list would be read as an empty one.
        draft.write_text(json.dumps({path: signature(path) for path in paths}))
        draft.replace(self.state / name)

    def still_as_made(self) -> set[str]:
        return {path for path, made in self.load("made").items() if signature(path) == made}

    def before(self, protect: bool = False) -> None:
        """Notes the task's own files. With `protect`, `after` restores any that changed."""
        own = self.untracked() - self.still_as_made()
        self.save("own", own)
        self.save("protected", [*own, *self.tracked()] if protect else [])
        shutil.rmtree(self.state / "backup", ignore_errors=True)
        for path in [*own, *self.tracked("--modified")] if protect else []:
            try:
                copy(Path(path), self.state / "backup" / path)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise  # Or `after` would put half of the file back.

    def after(self) -> None:
        from_base = []
        for path, was in self.load("protected").items():
            if signature(path) == was or LOCK_FILE.search(path):
                continue
            if os.path.lexists(backup := self.state / "backup" / path):
                copy(backup, Path(path))
            elif was is None:
                Path(path).unlink()
            else:
                from_base.append(path)
        for folder in sorted(self.submodules() if from_base else [], reverse=True):
            inside = [path[len(folder) :] for path in from_base if path.startswith(folder)]
            git_in(folder, "checkout-index", "-f", "--", *inside)
            from_base = [path for path in from_base if not path.startswith(folder)]
        self.git("checkout-index", "-f", "-z", "--stdin", stdin=from_base)
        shutil.rmtree(self.state / "backup", ignore_errors=True)
        self.save("made", self.untracked() - set(self.load("own")))

    def digest(self) -> str:
        total = hashlib.sha256()
        for path in sorted(filter(LOCK_FILE.search, self.git(*LISTING))):
            if Path(path).is_file():
                with suppress(OSError):
                    total.update(os.fsencode(path) + Path(path).read_bytes())
        return total.hexdigest()

    def mark_locks(self) -> None:
        self.locks.write_text(self.digest())

    def mark_resumed(self) -> None:
        RESUMED.touch()

    def due(self) -> None:
        if not self.locks.is_file() or self.locks.read_text() != self.digest():
            print("setup")
        if not RESUMED.exists():
            print("resume")

    def begin(self) -> None:
        BEGAN.touch()
        self.before(protect=True)

    def pack(self, secrets: list[str]) -> None:
        """Archives what the setup has left. If that is large, the host must call `store`."""
        self.after()
        # Tasks get the commit's lock files, whatever the setup did to its own.
        changed = self.git("ls-files", "-z", "--modified")
        self.git("checkout-index", "-f", "-z", "--stdin", stdin=filter(LOCK_FILE.search, changed))
        self.mark_locks()
        kept = [*self.added(), str(self.home)]
        if secrets and (leaks := self.holding(secrets, [*kept, str(self.cache)])):
            sys.stdout.buffer.write(b", ".join(leaks[:5]))
            sys.exit(FOUND_SECRET)
        if any(map(is_large, kept)):
            sys.exit(IS_LARGE)
        self.store(layers=False)

    def added(self) -> list[str]:
        return [f"./{path}" for path in self.git("ls-files", "-z", "--others", "--directory")]

    def store(self, layers: bool) -> None:
        """Archives the files. With `layers`, the home folder and large ones stay in place."""
        paths = self.added()
        large = list(filter(is_large, paths)) if layers else []
        self.archive("workspace", ".", [path for path in paths if path not in large])
        if layers:
            keep_only(large)
        else:
            self.archive("home", str(self.home), ["."])

    def archive(self, name: str, folder: str, members: list[str]) -> None:
        tar = ["tar", "-cf", f"{self.cache}/{name}.tar", "-C", folder, "--null", "-T-"]
        names = b"\0".join(map(os.fsencode, members))
        # Exit code 1 is a file that changed while it was read.
        if members and subprocess.run(tar, input=names).returncode > 1:
            sys.exit(1)

    def holding(self, secrets: list[str], roots: list[str]) -> list[bytes]:
        """Lists the files that have a secret in their content, name, link target or attributes."""
        listing = ["-printf", r"%y%p\0%l\0"]
        # A mounted setup keeps even what cannot be read, and a task could change its mode.
        closed = ["(", "-type", "d", "!", "-perm", "-u=rx", "-o", "!", "-perm", "-u=r", ")"]
        opening = [*closed, "-exec", "chmod", "u+rX", "{}", ";", ","]
        found = subprocess.run(["find", *roots, *opening, *listing], stdout=subprocess.PIPE).stdout
        if os.getuid() == 0:  # The setup could change the system, and that is kept too.
            system = ["find", "/", "-xdev", "-cnewer", str(BEGAN), "!", "-path", "/tmp/*"]
            found += subprocess.run([*system, *listing], stdout=subprocess.PIPE).stdout
        fields, values = found.split(b"\0"), [value.encode() for value in secrets]
        entries = [(fields[n], fields[n + 1]) for n in range(0, len(fields) - 1, 2)]
        about = {path[1:]: path + link + attributes(path[1:]) for path, link in entries}
        named = [path for path, text in about.items() if any(v in text for v in values)]
        patterns = Path("/tmp/.treadle-secrets")
        patterns.write_bytes(b"\n".join(value for value in values if b"\n" not in value))
        files = b"\0".join(path[1:] for path, _ in entries if path.startswith(b"f"))
        grep = ["xargs", "-0r", "grep", "-lsFf", str(patterns), "--"]
        inside = subprocess.run(grep, input=files, stdout=subprocess.PIPE).stdout
        patterns.unlink()
        return named + inside.splitlines()

    def unpack(self, layer: str) -> None:
        """Unpacks a cached setup into a fresh checkout, overwriting none of its files.

        Those of its files that are mounted are there already, and also at `layer`.
        """
        if not (Path(layer).exists() or (self.cache / "home.tar").exists()):
            sys.exit("Its files are missing. Reset the cache.")
        found = self.untracked()
        own = {path for path in found if signature(path) != signature(f"{layer}/{path}")}
        self.extract("home", str(self.home))
        if self.extract("workspace", "."):
            found = self.untracked()
        self.save("made", found - own)

    def extract(self, name: str, folder: str) -> bool:
        """Returns False if the setup has no such archive."""
        if not (archive := self.cache / f"{name}.tar").exists():
            return False
        tar = ["tar", "-xf", str(archive), "-C", folder, "--no-same-owner", "--skip-old-files"]
        if subprocess.run(tar).returncode:
            sys.exit(1)
        return True


def main(request: dict[str, Any]) -> None:
    workspace = Workspace(Path(request["state"]), Path(request["cache"]))
    getattr(workspace, request["action"])(**request["arguments"])
