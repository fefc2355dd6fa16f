"""Copies one commit's history out of a mirror, for a sandbox that must see nothing else."""

import re

from agent_worker.lib.stop import Stop
from agent_worker.workspace.git import git
from agent_worker.workspace.mirror import REMOTE_HEAD, Mirror

_VERSION = re.compile(r"refs/tags/v?\d+(\.\d+)*([.-]?(a|b|rc|alpha|beta|dev|post)\.?\d*)?")


def copy_ancestors(mirror: Mirror, commit: str, branch: str, copy: Mirror, stop: Stop) -> None:
    """Fills `copy` with the commit and its ancestors, as if `branch` ended there.

    Builds work out their version from tags, so the plain version numbers on those commits come
    along. Other names and all tags' messages stay behind, since they can be written at any time.
    """
    with mirror.pack(commit, [], stop=stop) as pack:
        cuts = mirror.shallow().split()
        reached = set(git(mirror.path, "rev-list", commit).decode().split()) if cuts else set()
        copy.restore(pack, "\n".join(reached.intersection(cuts)), stop)
    refs = {REMOTE_HEAD: commit, **_versions(mirror, commit)}
    if branch != "HEAD":
        refs[f"refs/heads/{branch}"] = commit
    orders = "".join(f"update {name} {value}\n" for name, value in refs.items())
    git(copy.path, "update-ref", "--stdin", stdin=orders.encode())


def _versions(mirror: Mirror, commit: str) -> dict[str, str]:
    shown = "--format=%(refname) %(*objecttype) %(objectname) %(*objectname)"
    listed = git(mirror.path, "for-each-ref", shown, f"--merged={commit}", "refs/tags")
    rows = (line.split() for line in listed.decode(errors="replace").split("\n") if line)
    return {row[0]: row[-1] for row in rows if _VERSION.fullmatch(row[0]) and row[1] != "tag"}
