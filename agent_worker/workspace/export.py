"""Writes a commit's files into a plain folder, which a sandbox can be given to read."""

import re
import subprocess
import tempfile
from pathlib import Path

from agent_worker.lib.stop import Stop
from agent_worker.workspace.git import GitError, git
from agent_worker.workspace.mirror import Mirror

MAX_BYTES = 1024**3
_MAX_LISTING_BYTES = 64 * 1024**2


def export(mirror: Mirror, commit: str, folder: Path, stop: Stop) -> None:
    """Makes the folder, whole or not at all. A symbolic link becomes a file that names its target.

    That keeps the host from following one when it sends the files to a container.
    """
    with mirror.borrowed() as repository, tempfile.TemporaryDirectory(dir=mirror.path) as scratch:
        listing = git(repository, "ls-tree", "-rl", commit, stop=stop, limit=_MAX_LISTING_BYTES)
        if sum(map(int, re.findall(rb" (\d+)\t", listing))) > MAX_BYTES:
            raise GitError(f"its files are larger than {MAX_BYTES // 1024**2:,} MB")
        (files := Path(scratch, "files")).mkdir()
        options = ("-c", "core.symlinks=false", f"--work-tree={files}")
        git(repository, *options, "read-tree", "--reset", "-u", commit, stop=stop)
        # Whatever the umask, since a sandbox can run as another user.
        subprocess.run(["chmod", "-R", "a+rX", files], check=True)
        try:
            files.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another worker has made the same one.
                raise
