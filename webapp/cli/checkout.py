"""Runs git in the user's checkout, with the user's own settings."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from agent_worker.errors import TreadleError
from webapp.repos.address import parse_address

NO_GIT = "git is not installed. Install it with the system's package manager."
NO_CHECKOUT = "This folder is in no git checkout. Go to one, or name a repository with --repo."


def git(
    folder: Path, *arguments: str, stdin: bytes = b"", **env: str
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=folder,
            input=stdin,
            env=os.environ | {"LC_ALL": "C"} | env,
            capture_output=True,
        )
    except FileNotFoundError:
        raise TreadleError(NO_GIT) from None


def say(folder: Path, *arguments: str) -> str:
    """Returns git's output, which is empty if a query finds nothing."""
    return os.fsdecode(git(folder, *arguments).stdout).strip()


def current_checkout(otherwise: str = NO_CHECKOUT, folder: Path = Path()) -> Path:
    done = git(folder, "rev-parse", "--show-toplevel")
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise TreadleError(otherwise if "not a git repository" in said else said)
    return Path(os.fsdecode(done.stdout.removesuffix(b"\n"))).resolve()


def remotes_of(folder: Path) -> list[str]:
    """Lists the remotes' URLs without credentials: the current branch's first, then origin's."""
    return list(dict.fromkeys(url for urls in addresses_of(folder).values() for url in urls))


def addresses_of(folder: Path) -> dict[str, list[str]]:
    """Returns each remote's URLs by its name, in the order of `remotes_of`."""
    branch = "".join(_lines(folder, "branch", "--show-current"))
    tracked = _lines(folder, "config", f"branch.{branch}.remote")
    names = sorted(_lines(folder, "remote"), key=lambda name: ([name] != tracked, name != "origin"))
    found: dict[str, list[str]] = {name: [] for name in names}
    for name in names:
        # As git rewrites it by `insteadOf`, and as it is written.
        rewritten = _lines(folder, "remote", "get-url", "--", name)
        for text in rewritten + _lines(folder, "config", f"remote.{name}.url"):
            with suppress(TreadleError):  # A transport that Treadle does not read.
                is_path = ":" not in text and not text.startswith("~")
                found[name].append(parse_address(str(folder / text) if is_path else text).url)
    return found


def _lines(folder: Path, *arguments: str) -> list[str]:
    return os.fsdecode(git(folder, *arguments).stdout).splitlines()
