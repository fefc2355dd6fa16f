"""Gives a commit another author or an SSH signature. Git and ssh-keygen do the signing."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from agent_worker.workspace.commits import Author, Commits
from agent_worker.workspace.git import GitError, git

_NEEDS = "It needs ssh-keygen of OpenSSH 8.2 or newer."


def message_of(raw: bytes) -> bytes:
    return raw.partition(b"\n\n")[2]


def is_signed(raw: bytes) -> bool:
    return b"\ngpgsig " in raw.partition(b"\n\n")[0]


def authored(commits: Commits, commit: str, author: Author, key: str = "") -> str:
    """Returns the commit as the author's, signed if a private key is given.

    Its tree, parents, message and date stay. With an Ed25519 key, whose signatures hold nothing
    random, the same arguments therefore give the same commit on every worker.
    """
    raw = commits.raw(commit)
    dated = re.search(rb"(?m)^author .*> (\d+ [+-]\d{4})$", raw)
    assert dated
    env = author.variables(DATE=f"@{dated[1].decode()}")
    parents = [part for parent in commits.parents(commit) for part in ("-p", parent)]
    argv = ["commit-tree", commits.tree_of(commit), *parents]
    if not key:
        return git(commits.folder, *argv, stdin=message_of(raw), env=env).decode().strip()
    with _key_file(key) as path:
        argv = ["-c", "gpg.format=ssh", *argv, f"--gpg-sign={path}"]
        env["SSH_AUTH_SOCK"] = ""
        try:
            return git(commits.folder, *argv, stdin=message_of(raw), env=env).decode().strip()
        except GitError as error:
            raise GitError(f"The commit could not be signed. {_NEEDS} Git said: {error}") from None


def sign_text(key: str, namespace: str, text: str) -> str:
    """Returns an armored SSH signature, which is valid only in that namespace."""
    with _key_file(key) as path:
        argv = ["ssh-keygen", "-Y", "sign", "-n", namespace, "-f", path]
        try:
            done = subprocess.run(
                argv, input=text, capture_output=True, text=True, timeout=30, check=True
            )
        except (OSError, subprocess.SubprocessError):
            raise GitError(f"Treadle could not sign. {_NEEDS}") from None
    return done.stdout


@contextmanager
def _key_file(key: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(key)
        file.flush()
        yield file.name
