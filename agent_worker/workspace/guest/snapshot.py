"""Takes a snapshot of the workspace. It writes only to Treadle's own folder."""

from __future__ import annotations

import errno
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from agent_worker.workspace.guest.files import Files, Room, tree_of
from agent_worker.workspace.guest.history import History, last_seen, linked_worktrees
from agent_worker.workspace.guest.repo import EMPTY_TREE, GITLINK, Entry, GitFailed, Repo

MAX_DEPTH = 8


class Snapshot:
    def __init__(self, request: dict[str, Any], scratch: Path) -> None:
        self._request, self._scratch = request, scratch
        self._root, self._state = Path(request["workspace"]), Path(request["state"])
        self._room = Room(request["limit"])
        self._made = _read_made(self._state / "made")
        self._stores: list[Path] = []
        self._opened: list[Repo] = []
        self._roots: list[str] = []
        self._submodules: list[dict[str, Any]] = []
        self._left_out: list[dict[str, Any]] = []

    @property
    def was_denied(self) -> bool:
        return any(repo.was_denied for repo in self._opened)

    def take(self, git_dir: Path, index: Path) -> dict[str, Any]:
        base, mirror = self._request["base"], self._request["mirror"]
        repo, common = self._open(self._root, git_dir, index, base, mirror)
        history, tree = self._record(repo, common, base, "")
        from_remote = {**history.refs_in("refs/remotes/"), **history.refs_in("refs/tags/")}
        only_mirror = {"GIT_OBJECT_DIRECTORY": mirror, "GIT_ALTERNATE_OBJECT_DIRECTORIES": ""}
        upstream = repo.sizes(set(from_remote.values()) - {base}, **only_mirror).keys() | {base}
        tags = history.refs_in("refs/tags/")
        history.refs.update({name: oid for name, oid in tags.items() if oid not in upstream})
        self._record_submodules(repo, base, tree, "", 1)
        history.select(upstream, self._room, common / "lfs/objects")
        self._note_unmerged(history, "")
        self._roots += [tree, *history.roots()]
        return {
            "tree": tree,
            "git": history.describe(common),
            "needs": history.needs,
            "submodules": sorted(self._submodules, key=lambda each: each["path"]),
            "left_out": sorted(self._left_out, key=lambda each: (each["inside"], each["name"])),
        }

    def write_pack(self, needs: list[str], target: Path) -> None:
        known = [each for each in (self._request["base"], *needs) if each]
        without = [f"^{commit}{part}" for commit in known for part in ("", "^{tree}")]
        repo = self._opened[0]
        repo.env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = _joined(self._stores)
        roots = set(self._roots) - set(known)
        repo.write_pack([*roots, *without], target)

    def _open(
        self, folder: Path, git_dir: Path, index: Path | None, base: str, known: str = ""
    ) -> tuple[Repo, Path]:
        """Returns a repository that works on a copy of its index, and its common folder."""
        if git_dir.is_file():
            git_dir = folder / git_dir.read_text().strip().partition(" ")[2]
        link = git_dir / "commondir"
        common = git_dir / link.read_text().strip() if link.is_file() else git_dir
        index, copy = index or git_dir / "index", self._scratch / f"index-{len(self._opened)}"
        self._stores += [common / "objects", Path(self._request["mirror"])]
        env = {
            "GIT_DIR": str(git_dir),
            "GIT_INDEX_FILE": str(copy),
            "GIT_OBJECT_DIRECTORY": str(self._state / "git/objects"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": _joined(self._stores[-2:]),
        }
        # Our filter leaves new LFS content whole, so that the snapshot holds it.
        places = shlex.join(
            [str(self._root / ".git/lfs/objects"), known or str(common / "objects")]
        )
        repo = Repo(folder, env, [f'filter.lfs.process=python3 -ISc "$LFS_FILTER" {places}'])
        self._opened.append(repo)
        if index.exists():
            shutil.copy2(index, copy)  # With its date, from which git tells what may have changed.
        else:
            repo.run("read-tree", base or "--empty")
        return repo, common

    def _record(self, repo: Repo, common: Path, start: str, inside: str) -> tuple[History, str]:
        worktrees = linked_worktrees(repo) if (common / "worktrees").is_dir() else []
        folders = [Path(each.path) for each in worktrees]
        tree = self._record_files(repo, start, folders, inside)
        for number, (each, folder) in enumerate(zip(worktrees, folders)):
            # /tmp is empty in a new sandbox, so a work tree there is taken as it was last seen.
            seen = last_seen(self._state, each.path, each.head)
            files = seen.read_text() if each.path.startswith("/tmp/") and seen.exists() else ""
            if (folder / ".git").is_file():
                linked, _ = self._open(folder, folder / ".git", None, each.head)
                files = self._record_files(linked, each.head, folders, each.path)
                seen.write_text(files)
            elif not repo.sizes(filter(None, [files])):
                files = repo.line("rev-parse", f"{each.head}^{{tree}}")
            worktrees[number] = each._replace(tree=files)
        return History(repo, start, tree, worktrees), tree

    def _record_files(self, repo: Repo, start: str, worktrees: list[Path], inside: str) -> str:
        files = Files(repo, start or EMPTY_TREE, self._room, self._is_made, worktrees)
        tree = files.record()
        for path, kind in files.left_out.items():
            self._leave_out(kind, f"{inside}/{path}" if inside else path)
        return tree

    def _is_made(self, path: Path) -> bool:
        """Says whether an environment's script made the file, and nobody has changed it since."""
        made = self._made.get(str(path)[len(str(self._root)) + 1 :])
        if made is None or not os.path.lexists(path):
            return False
        status = path.lstat()
        return made == [status.st_size, status.st_mtime_ns, status.st_mode]

    def _record_submodules(
        self, parent: Repo, start: str, tree: str, prefix: str, depth: int
    ) -> dict[str, Entry]:
        """Returns, for each submodule with work of its own, a pin that has that work."""
        pins, found = parent.pins(tree), {}
        starts = parent.pins(start) if start and pins else {}
        for name in pins if depth <= MAX_DEPTH else ():
            folder, path = parent.folder / name, prefix + name
            try:
                if (folder / ".git").exists():
                    if commit := self._record_submodule(folder, path, starts.get(name, ""), depth):
                        found[name] = Entry(GITLINK, commit)
                elif folder.is_dir() and any(folder.iterdir()):
                    self._leave_out("unreadable", f"{path}/")
            except (GitFailed, OSError) as error:
                if _is_full_disk(error):
                    raise
                self._leave_out("unreadable", f"{path}/")
        return found

    def _record_submodule(self, folder: Path, path: str, start: str, depth: int) -> str:
        """Records one submodule, and returns the commit that has its changes, if any.

        `start` is the base's pin, or empty for a submodule that the agent added.
        """
        repo, common = self._open(folder, folder / ".git", None, "HEAD")
        head = repo.line("rev-parse", "HEAD")
        start = start if start == head or repo.sizes([start]) else ""
        history, tree = self._record(repo, common, start or head, path)
        remotes = history.refs_in("refs/remotes/").values()
        history.select(remotes, Room(self._room.limit), common / "lfs/objects")
        since = head
        if start and head != start and (head in history.own or not history.head):
            since = start
        elif not start and remotes:
            since = repo.line("merge-base", head, *remotes, check=False) or head
        inner = self._record_submodules(repo, since, tree, f"{path}/", depth + 1)
        changes = repo.changes("diff-tree", since, tree)
        if start == head and history.is_plain and not (changes or inner):
            return ""
        commit = ""
        if changes or inner:
            repo.set_entries(inner)
            dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), self._request["date"])
            commit = repo.line(
                *("commit-tree", repo.line("write-tree"), "-p", since),
                stdin=self._request["message"],
                check=True,
                **dates,
            )
        # The host has no copy of an added submodule, so its files are saved, without its history.
        shallow = [] if start else sorted({since, *history.needs})
        pack = self._scratch / "submodule.pack"
        limits = [f"^{start}"] if start else [f"--shallow {each}" for each in shallow]
        repo.write_pack([*limits, tree, since, *history.roots(), *filter(None, [commit])], pack)
        if pack.stat().st_size > self._room.left:
            if commit or not history.is_plain:
                self._leave_out("size", f"{path}/")
            return ""
        self._room.left -= pack.stat().st_size
        self._note_unmerged(history, path)
        index = self._scratch / "index"
        objects = {
            "pack": repo.line("hash-object", "-w", "--no-filters", str(pack)),
            "before": tree_of(repo, ((f"{path}/{p}", c.old) for p, c in changes.items()), index),
            "after": tree_of(repo, ((f"{path}/{p}", c.new) for p, c in changes.items()), index),
        }
        self._roots += objects.values()
        commits = {"start": start, "since": since, "commit": commit, "shallow": shallow}
        git = history.describe(common)
        self._submodules.append({"path": path, "tree": tree, "git": git, **commits, **objects})
        return commit

    def _note_unmerged(self, history: History, inside: str) -> None:
        for kind, name, saved in history.unmerged:
            self._leave_out(kind, name, inside, saved=saved)

    def _leave_out(self, kind: str, name: str, inside: str = "", *, saved: bool = False) -> None:
        self._left_out.append({"kind": kind, "name": name, "inside": inside, "saved": saved})


def _is_full_disk(error: Exception) -> bool:
    """Says whether the error is no fault of the workspace's, so nothing may be left out for it."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _joined(folders: list[Path]) -> str:
    """Quotes each folder as git reads it, since a path can hold a colon."""
    escaped = (str(each).replace("\\", "\\\\").replace('"', '\\"') for each in folders)
    return ":".join(f'"{each}"' for each in dict.fromkeys(escaped))


def _read_made(path: Path) -> dict[str, list[int]]:
    try:
        return dict(json.loads(path.read_text()))
    except (OSError, ValueError, TypeError):
        return {}


def _make_readable(folder: Path, rights: str) -> None:
    subprocess.run(["chmod", "-Rf", rights, str(folder)], stderr=subprocess.DEVNULL)


def _reset_own_repository(state: Path, request: dict[str, Any]) -> None:
    """Makes Treadle's own repository again. Its index always holds the base."""
    _make_readable(state, "u+rwX")
    shutil.rmtree(state / "git", ignore_errors=True)
    repo = Repo(Path(request["workspace"]), {"GIT_DIR": str(state / "git")})
    repo.run("init", "-q", "--template=")
    (state / "git/objects/info/alternates").write_text(f"{request['mirror']}\n")
    repo.run("read-tree", request["base"] or "--empty")


def _attempt(request: dict[str, Any], git_dir: Path, index: Path) -> dict[str, Any]:
    state = Path(request["state"])
    with tempfile.TemporaryDirectory(dir=state) as scratch:
        snapshot = Snapshot(request, Path(scratch))
        found = snapshot.take(git_dir, index)
        if snapshot.was_denied:
            _make_readable(Path(request["workspace"]), "u+rX")
            snapshot = Snapshot(request, Path(scratch))
            found = snapshot.take(git_dir, index)
        if git_dir.parent == state and os.path.lexists(f"{request['workspace']}/.git"):
            found["left_out"].append({"kind": "unreadable", "name": ".git/", "saved": False})
        found["digest"] = hashlib.sha256(json.dumps([request["base"], found]).encode()).hexdigest()
        pack = state / "snapshot.pack"
        if found["digest"] == request["known"]:
            pack.write_bytes(b"")
        else:
            snapshot.write_pack(found["needs"], pack)
    return found


def main(request: dict[str, Any]) -> None:
    """Prints the snapshot's description on a line, then the first piece of its pack."""
    workspace, state = Path(request["workspace"]), Path(request["state"])
    theirs, ours = workspace / ".git", state / "git"
    for folder in (workspace, state):
        if not os.access(folder, os.R_OK | os.X_OK):
            folder.chmod(0o755)
    # Each next attempt trusts less of what the agent could have damaged.
    attempts = [(theirs, theirs), (theirs, theirs), (ours, theirs), (ours, ours)]
    for number, (git_dir, with_index) in enumerate(attempts, 1):
        try:
            if number == 2:
                _make_readable(workspace, "u+rX")
                _reset_own_repository(state, request)
            found = _attempt(request, git_dir, with_index / "index")
            break
        except (GitFailed, OSError) as error:
            if _is_full_disk(error):
                for partial in ours.glob("objects/**/tmp_*"):
                    partial.unlink()
                sys.exit("snapshot: No space left on device")
            if number == len(attempts):
                sys.exit(str(error))
    pack = state / "snapshot.pack"
    with pack.open("rb") as file:
        description = json.dumps({"state": found, "size": pack.stat().st_size})
        sys.stdout.buffer.write(f"{description}\n".encode() + file.read(request["piece"]))
    if pack.stat().st_size <= request["piece"]:
        pack.unlink()
