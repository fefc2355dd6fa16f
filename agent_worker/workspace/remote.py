"""Lists, fetches from and pushes to a remote repository, and explains git's errors."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from agent_worker.lib.stop import Stop
from agent_worker.sandbox.egress import Refused, checked_addresses, guard_proxy
from agent_worker.workspace.git import GitError, git
from agent_worker.workspace.urls import Location, locate
from agent_worker.workspace.web import guard_refusal

TASK_BRANCHES = "treadle/"
"""The prefix of every branch that Treadle makes for a task."""

STAGING_REFS = "refs/treadle/"
"""Where a commit waits while GitHub signs it. These are not branches, so they start no CI."""

SECOND_TRY_SECONDS = 1

_TRANSIENT_ERROR = re.compile(r"(?i)(returned error:|HTTP) 5\d\d|connection reset|empty reply")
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


class Overtaken(GitError):
    """Someone else has pushed to the branch."""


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
    def _shared_branches(self) -> list[str]:
        return [name for name in self.branches if not name.startswith(TASK_BRANCHES)]

    @property
    def is_empty(self) -> bool:
        """Says whether it holds nothing, or nothing but tasks' branches."""
        return all(ref.startswith(f"refs/heads/{TASK_BRANCHES}") for ref in self.refs)

    @property
    def default_branch(self) -> str:
        """Returns the default branch, or "" if HEAD is unset and no branch is the obvious one."""
        if self.head or "HEAD" in self.refs:
            return self.head or "HEAD"  # A local checkout can be on no branch.
        first, *others = self._shared_branches or ["main"]
        return "" if others else first

    def resolve(self, branch: str) -> tuple[str, str]:
        """Returns a branch, by default the remote's, and its commit ("" in an empty repository)."""
        name = branch or self.default_branch
        commit = self.refs.get(name if name == "HEAD" else f"refs/heads/{name}", "")
        if commit or (self.is_empty and _is_branch_name(name)):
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
    trusted: bool = False
    """An instance admin typed this origin. Any other must be public, or among `private_hosts`."""
    private_hosts: tuple[str, ...] = ()

    @property
    def location(self) -> Location:
        return locate(self.url)

    @property
    def is_local(self) -> bool:
        return self.url.startswith("/")

    @property
    def is_http(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def login(self) -> tuple[str, str]:
        return self.username or "x-access-token", self.token

    def related(self, place: Location) -> "Remote":
        """Returns a remote for an address that this repository names, such as a submodule's.

        Trust and credentials carry over only within the same origin.
        """
        if place.origin == self.location.origin:
            return replace(self, url=place.url)
        stranger = Remote(place.url, self.known_hosts, private_hosts=self.private_hosts)
        return replace(stranger, username=place.user, token=place.password)

    def proxy(self) -> str | None:
        """Returns the guard proxy that its HTTP requests must pass through, if it is untrusted."""
        return None if self.trusted else guard_proxy(self.private_hosts)

    def git_folder(self) -> Path:
        """Returns the git folder of a local repository."""
        with self._access() as env:
            ask = ["-C", self.url, "rev-parse", "--git-common-dir"]
            return Path(self.url, os.fsdecode(git(Path("/"), *ask, env=env)).rstrip("\n"))

    def authenticate_lfs(self, operation: str) -> bytes:
        """Asks an SSH remote for the address and credential of its LFS server."""
        place = self.location
        host = f"{place.user}@{place.host}" if place.user else place.host
        command = shlex.join(["git-lfs-authenticate", place.path, operation])
        with self._access() as env:
            argv = [*shlex.split(env["GIT_SSH_COMMAND"]), f"-p{place.port}", "--", host, command]
            try:
                done = subprocess.run(argv, input=b"", capture_output=True, timeout=30, check=False)
            except (OSError, subprocess.TimeoutExpired):
                raise GitError(f"{place.host} did not answer git-lfs-authenticate.") from None
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").replace("\0", "").split())[:200]
            raise GitError(f"{place.host} refused git-lfs-authenticate: {said}")
        return done.stdout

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

    def push(self, folder: Path, commit: str, branch: str, stop: Stop) -> None:
        """Pushes a commit. It never forces, so a repeated or late push changes nothing."""
        with self._access() as env:
            spec = f"{commit}:refs/heads/{branch}"
            try:
                git(folder, "push", "-q", "--", self.url, spec, env=env, stop=stop)
            except GitError as error:
                said = " ".join(re.sub(r"(?m)^hint:.*", "", str(error)).split())[:600]
                if re.search(r"\((fetch first|non-fast-forward)\)|cannot lock ref", said):
                    raise Overtaken(f"{branch} keeps changing under the push. {said}") from None
                causes = (text for sign, text in _PUSH_CAUSES if re.search(sign, said, re.I))
                advice = next(causes, "")
                raise GitError(f"The push to {branch} failed.{advice} Git said: {said}") from None

    def run(
        self,
        folder: Path,
        command: Sequence[str],
        refs: Sequence[str],
        stop: Stop | None,
        timeout: float = 3600,
    ) -> bytes:
        """Runs `git COMMAND URL REFS` with this remote's credential, which git never stores."""
        argv = [*command, "--", self.url, *refs]
        with self._access() as env:
            attempt = partial(git, folder, *argv, env=env, stop=stop, timeout=timeout)
            try:
                try:
                    return attempt()
                except GitError as error:
                    if not _TRANSIENT_ERROR.search(str(error)):
                        raise
                    (stop or Stop()).sleep(SECOND_TRY_SECONDS)
                    return attempt()
            except GitError as error:
                raise self._explain(str(error)) from None

    @contextmanager
    def _access(self) -> Iterator[dict[str, str]]:
        config = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "120"}
        with tempfile.NamedTemporaryFile("w") as private:
            if self.is_local:
                # An instance admin chose the path, whoever owns it. Only a file can say so.
                private.write("[safe]\ndirectory = *\n")
                env = {"GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_GLOBAL": private.name}
            elif self.is_http:
                env = {"GIT_ALLOW_PROTOCOL": "http:https"}
                if proxy := self.proxy():
                    # The guard itself heeds NO_PROXY. If git did, those hosts would go unchecked.
                    config["http.proxy"] = proxy
                    env |= {"NO_PROXY": "", "no_proxy": ""}
            else:
                private.write(self.ssh_key)
                env = {"GIT_ALLOW_PROTOCOL": "ssh", "GIT_SSH_COMMAND": self._ssh(private.name)}
            private.flush()
            if self.token:
                # A helper for this origin alone, so that a redirect elsewhere gets no token.
                origin = urlsplit(self.url)
                config[f"credential.{origin.scheme}://{origin.netloc}.helper"] = _HELPER
                env["REMOTE_USER"], env["REMOTE_TOKEN"] = self.login
            env["GIT_CONFIG_COUNT"] = str(len(config))
            for number, (key, value) in enumerate(config.items()):
                env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
            yield env

    def _ssh(self, key_file: str) -> str:
        options = [*_SSH_OPTIONS, f'UserKnownHostsFile="{self.known_hosts}"']
        if not self.trusted:
            _, host, port = self.location.origin
            try:
                address = checked_addresses(host, port, self.private_hosts)[0]
            except Refused as refusal:
                raise GitError(f"{self.url} cannot be reached. {refusal}.") from None
            # By address, so that the name cannot change between the check and the connection.
            alias = host if port == 22 else f"[{host}]:{port}"
            options += [f"HostName={address}", f"Port={port}", f"HostKeyAlias={alias}"]
        return shlex.join(["ssh", "-F", "/dev/null", "-i", key_file, *(f"-o{o}" for o in options)])

    def _explain(self, printed: str) -> GitError:
        proxy = self.proxy() if self.is_http and re.search(r"\b403\b", printed) else None
        if proxy and (refusal := guard_refusal(self.url, proxy)):
            return GitError(f"{self.url} cannot be reached. {refusal}.")
        said = " ".join(printed.partition("\n\nPlease make sure")[0].replace("\0", "").split())[
            :400
        ]
        for pattern, kind, advice in _CAUSES:
            if re.search(pattern, printed, re.IGNORECASE):
                advice = advice.format(url=self.url, known_hosts=self.known_hosts)
                return kind(f"{advice} Git said: {said}")
        return GitError(f"Git could not read {self.url}. It said: {said}")


_PUSH_CAUSES = [
    (r"could not read (username|password)", " The remote asks for a sign-in. Give it a token."),
    (
        r"authentication failed|returned error: 401",
        " The remote rejects Treadle's token: it is mistyped, expired or revoked.",
    ),
    (r"permission denied \(", " The remote does not accept Treadle's deploy key."),
    (r"returned error: 403|read.only", " Treadle's token or deploy key needs write access."),
]

_CAUSES = [
    (
        r"promisor|lazy fetching|possible repository corruption",
        GitError,
        "{url} lacks some of its objects, as a partial clone does. Attach its origin instead.",
    ),
    (
        r"connect tunnel failed|from proxy after connect",
        GitError,
        "A proxy refused {url}, or where it redirects to: that can be a private address.",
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
        "The certificate of {url} is not trusted. Point TREADLE_CA_FILE at your CA bundle.",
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
