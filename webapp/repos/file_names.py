"""The names of a repository's files, kept in storage for web processes, which have no mirror."""

import heapq
import zlib
from collections.abc import Iterable
from contextlib import suppress

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from agent_worker.workspace.git import git
from agent_worker.workspace.mirror import Mirror
from webapp.repos.models import Repository
from webapp.sealing import WrongKey, instance_key

MOST_OFFERED = 8


def remember_names(repository: Repository, mirror: Mirror, commit: str) -> None:
    """A repository has one list: that of the commit on which a task last worked."""
    path, stamp = _path(repository), f"{commit}\n".encode()
    with suppress(FileNotFoundError), default_storage.open(path) as file:
        if file.read(len(stamp)) == stamp:
            return
    names = git(mirror.path, "ls-tree", "-r", "-z", "--name-only", commit)
    content = ContentFile(stamp + instance_key().seal(zlib.compress(names, 1)))
    default_storage.delete(path)
    if (saved := default_storage.save(path, content)) != path:  # Another worker was quicker.
        default_storage.delete(saved)


def known_names(repository: Repository) -> list[str]:
    try:
        with default_storage.open(_path(repository)) as file:
            sealed = file.read().partition(b"\n")[2]
        names = zlib.decompress(instance_key().open(sealed))
    except (FileNotFoundError, ValueError, WrongKey):  # None yet, or half written.
        return []
    return names.decode(errors="replace").split("\0")[:-1]


def best_matches(names: Iterable[str], typed: str) -> list[str]:
    """Those whose own name begins with the text come first, then the shortest paths."""
    typed = typed.lower()

    def rank(path: str) -> tuple[bool, bool, int, str]:
        own = path.rpartition("/")[2].lower()
        return not own.startswith(typed), typed not in own, len(path), path

    return heapq.nsmallest(MOST_OFFERED, (name for name in names if typed in name.lower()), rank)


def _path(repository: Repository) -> str:
    return f"file-names/{repository.pk}"
