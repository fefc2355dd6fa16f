"""A repository elsewhere: how to reach it, what it holds, and why it cannot be reached."""

import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from agent_worker.stop import Stop
from agent_worker.workspace.git import GitError, git

_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$REMOTE_USER" "$REMOTE_TOKEN"; }; f'
_SSH_OPTIONS = (
    "BatchMode=yes",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "StrictHostKeyChecking=accept-new",
    "ConnectTimeout=15",
    "ServerAliveInterval=30",
    "LogLevel=ERROR",
)


class AccessDenied(GitError):
    pass


def _is_branch_name(name: str) -> bool:
    try:
        git(Path("/"), "check-ref-format", f"refs/heads/{name}")
    except (GitError, ValueError):
        return False
    return name != "HEAD"


@dataclass(frozen=True)
class Listing:
    refs: dict[str, str]
    """The commit or tag of HEAD, of each branch and of each tag, by full name."""
    head: str | None
    """The branch that HEAD names."""

    @property
    def branches(self) -> list[str]:
        return [ref[11:] for ref in self.refs if ref.startswith("refs/heads/")]

    @property
    def default_branch(self) -> str:
        """Empty where the remote's HEAD leads nowhere, and no branch is the obvious choice."""
        if self.head or "HEAD" in self.refs:
            return self.head or "HEAD"  # A local checkout can be on no branch.
        if len(self.branches) > 1:
            return ""
        return self.branches[0] if self.branches else "main"

    def resolve(self, branch: str) -> tuple[str, str]:
        """A branch, by default the remote's, and its commit, unless the repository is empty."""
        name = branch or self.default_branch
        commit = self.refs.get(name if name == "HEAD" else f"refs/heads/{name}", "")
        if commit or (not self.refs and _is_branch_name(name)):
            return name, commit
        problem = f"has no branch named {name!r}" if name else "names no default branch"
        some = ", ".join(self.branches[:10]) + (", ..." if self.branches[10:] else "")
        choice = f"Choose one of its branches: {some}." if some else "Git allows no such name."
        raise GitError(f"The repository {problem}. {choice}")


@dataclass(frozen=True)
class Remote:
    url: str
    known_hosts: Path
    """SSH hosts are trusted on first use, and recorded here."""
    username: str = ""
    token: str = field(default="", repr=False)
    ssh_key: str = field(default="", repr=False)

    def listing(self, stop: Stop | None = None, timeout: float = 60) -> Listing:
        patterns = ["HEAD", "refs/heads/*", "refs/tags/*"]
        output = self.run(Path("/"), ["ls-remote", "--symref"], patterns, stop, timeout)
        refs, head = {}, None
        for line in output.decode(errors="replace").split("\n"):
            value, _, name = line.partition("\t")
            if value.startswith("ref: "):
                head = value.removeprefix("ref: refs/heads/") if name == "HEAD" else head
            elif re.fullmatch(r"HEAD|refs/(heads|tags)/[^^]+", name):
                refs[name] = value
        if any(len(commit) != 40 for commit in refs.values()):
            raise GitError("This repository uses SHA-256 object names, which Treadle cannot read.")
        return Listing(refs, head)

    def run(
        self,
        folder: Path,
        command: Sequence[str],
        refs: Sequence[str],
        stop: Stop | None,
        timeout: float = 3600,
    ) -> bytes:
        """Run `git COMMAND URL REFS` with this remote's credential, which is written nowhere."""
        with self._access() as env:
            try:
                return git(
                    folder, *command, "--", self.url, *refs, env=env, stop=stop, timeout=timeout
                )
            except GitError as error:
                raise self._explain(str(error)) from None

    @contextmanager
    def _access(self) -> Iterator[dict[str, str]]:
        config = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "120"}
        with tempfile.NamedTemporaryFile("w") as private:
            if self.url.startswith("/"):
                # An instance admin chose the path, whoever owns it. Only a file can say so.
                private.write("[safe]\ndirectory = *\n")
                env = {"GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_GLOBAL": private.name}
            elif self.url.startswith(("http://", "https://")):
                env = {"GIT_ALLOW_PROTOCOL": "http:https"}
            else:
                private.write(self.ssh_key)
                env = {"GIT_ALLOW_PROTOCOL": "ssh", "GIT_SSH_COMMAND": self._ssh(private.name)}
            private.flush()
            if self.token:
                # A helper for this origin alone, so that a redirect elsewhere gets no token.
                origin = urlsplit(self.url)
                config[f"credential.{origin.scheme}://{origin.netloc}.helper"] = _HELPER
                env |= {
                    "REMOTE_USER": self.username or "x-access-token",
                    "REMOTE_TOKEN": self.token,
                }
            env["GIT_CONFIG_COUNT"] = str(len(config))
            for number, (key, value) in enumerate(config.items()):
                env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
            yield env

    def _ssh(self, key_file: str) -> str:
        options = [*_SSH_OPTIONS, f'UserKnownHostsFile="{self.known_hosts}"']
        return shlex.join(["ssh", "-F", "/dev/null", "-i", key_file, *(f"-o{o}" for o in options)])

    def _explain(self, printed: str) -> GitError:
        said = " ".join(printed.partition("\n\nPlease make sure")[0].replace("\0", "").split())[
            :400
        ]
        for pattern, kind, advice in _CAUSES:
            if re.search(pattern, printed, re.IGNORECASE):
                advice = advice.format(url=self.url, known_hosts=self.known_hosts)
                return kind(f"{advice} Git said: {said}")
        return GitError(f"Git could not read {self.url}. It said: {said}")


_CAUSES = [
    (
        r"promisor|lazy fetching|possible repository corruption",
        GitError,
        "{url} lacks some of its objects, as a partial clone does. Attach its origin instead.",
    ),
    (
        r"could not read (username|password)",
        AccessDenied,
        "{url} asks for a sign-in: it is private, or does not exist. Give an access token.",
    ),
    (
        r"authentication failed|returned error: 40[13]",
        AccessDenied,
        "{url} rejected the token. Give one that has not expired and may read this repository.",
    ),
    (
        r"permission denied \(",
        AccessDenied,
        "{url} does not accept Treadle's deploy key. Add it to the repository's deploy keys.",
    ),
    (
        r"host key verification failed",
        GitError,
        "The SSH host key of {url} has changed. If you expect that, remove it from {known_hosts}.",
    ),
    (
        r"ssh: (command )?not found",
        GitError,
        "ssh is not installed. Install the OpenSSH client, or use the repository's HTTPS URL.",
    ),
    (
        r"certificate",
        GitError,
        "The certificate of {url} is not trusted. Point GIT_SSL_CAINFO at your CA bundle.",
    ),
    (
        r"could not resolve|connection refused|failed to connect|timed out|unreachable",
        GitError,
        "{url} cannot be reached. Check the address and the network.",
    ),
    (
        r"not found|not appear to be a git repo|not valid: is this a git|does not exist",
        GitError,
        "There is no git repository at {url}, or none that this credential may see.",
    ),
]
