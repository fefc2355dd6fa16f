"""Reads the address of a repository, or of an issue in it, as people paste it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from agent_worker.errors import TreadleError
from webapp.forges.protocol import Ref
from webapp.lib.parsing import unwrapped

Kind = Literal["https", "ssh", "local"]

_SCP = re.compile(r"(\w[\w.-]*@)?\w[\w.-]*:(?![:-]|//)[^\s]+")
_BARE_HOST = re.compile(r"\w[\w-]*(\.[\w-]+)+(:\d+)?/\S+")
# What a forge's web pages add to a repository's own address.
_PAGE = re.compile(
    r"^(/[^/]+/.+?)/(-/.*|(tree|blob|pull|pulls|issues|commits?"
    r"|(src|raw|blame)/(branch|commit|tag))/.+)$"
)
_TAB = re.compile(
    r"^(/[^/]+/.+?)(?<!/_git)/(issues|pulls|pull-requests|releases|tags|branches|commits|compare"
    r"|actions|wiki|settings|activity|milestones?|labels|discussions)(/.*)?(?<!\.git)$"
)
# On these, a repository's path is always an owner and a name, whatever follows.
_TWO_LEVELS = ("github.com", "www.github.com", "codeberg.org", "bitbucket.org")
_ISSUE = re.compile(
    r"(?P<page>https?://\S{1,500}?)(?:/-)?/(?P<kind>issues|pulls?|merge_requests|work_items)"
    r"/(?P<number>\d{1,9})\b[^\s>]*"
)
_FORMS = "Give one like https://host/org/repo, git@host:org/repo.git or /path/to/repo."


@dataclass(frozen=True)
class Address:
    url: str
    username: str = ""
    token: str = field(default="", repr=False)

    @property
    def name(self) -> str:
        path = urlsplit(self.url).path if "://" in self.url else self.url.rpartition(":")[2]
        parts = unquote(path).removesuffix(".git").strip("/").split("/")
        return "/".join(parts[-1 if kind_of(self.url) == "local" else -2 :])[:200]


def kind_of(url: str) -> Kind:
    if url.startswith(("http://", "https://")):
        return "https"
    return "local" if url.startswith("/") or not url else "ssh"


def parse_address(text: str) -> Address:
    text = _without_command(unwrapped(text))
    if not text or not text.isprintable() or len(text) > 1000:
        raise TreadleError(f"That is not a repository address. {_FORMS}")
    scheme, _, rest = text.partition("://") if "://" in text else ("", "", text)
    scheme = scheme.lower().removeprefix("git+")
    if scheme == "file" or text.startswith(("/", ".", "~")):
        return _local(unquote(rest) if scheme else text)
    if scheme in ("http", "https", "ssh"):
        return _remote(f"{scheme}://{rest}")
    if not scheme and _BARE_HOST.fullmatch(text) and not Path(text).exists():
        return _remote(f"https://{text}")
    if not scheme and _SCP.fullmatch(text):
        return Address(text.rstrip("/"))
    if not scheme and ":" not in text:
        return _local(text)
    raise TreadleError(f"Treadle reads repositories by HTTPS, SSH or local path. {_FORMS}")


def issue_in(prompt: str) -> re.Match[str] | None:
    """Finds an issue's or pull request's address in the first line, as `page` and `number`."""
    return _ISSUE.search(prompt.strip().partition("\n")[0])


def ref_in(issue: re.Match[str]) -> Ref:
    """Returns the reference in an address that `issue_in` has found."""
    return Ref(int(issue["number"]), "!" if issue["kind"] == "merge_requests" else "#")


def is_only_an_issue(prompt: str) -> bool:
    return bool(_ISSUE.fullmatch(prompt.strip().strip("<>")))


def _without_command(text: str) -> str:
    """Takes the address out of a `git clone` command, past its options and its folder."""
    if not (command := re.match(r"(\$ )?git clone\s+", text)):
        return text
    rest = text[command.end() :]
    words = map(unwrapped, rest.split())
    remote = next((word for word in words if "://" in word or _SCP.fullmatch(word)), "")
    return unwrapped(rest) if not remote or remote.startswith("file:") else remote


def _local(text: str) -> Address:
    try:
        return Address(str(Path(text).expanduser().resolve()))
    except (OSError, RuntimeError):
        raise TreadleError(f"That is not a path on this host. {_FORMS}") from None


def _remote(text: str) -> Address:
    try:
        url = urlsplit(text)
        valid = re.match(r"[\w:]", url.hostname or "") and url.path.strip("/") and url.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url.netloc or url.netloc.startswith("-"):
        raise TreadleError(f"That address lacks a valid host or a repository's path. {_FORMS}")
    host, path = url.netloc.rpartition("@")[2].lower(), url.path.rstrip("/").replace(" ", "%20")
    user, password = unquote(url.username or ""), unquote(url.password or "")
    if url.scheme == "ssh":
        return Address(f"ssh://{url.username + '@' if url.username else ''}{host}{path}")
    clean = f"{url.scheme}://{host}" + _repository_path(host, path)
    # GitHub takes a token in the place of the user name. Others put a mere name there.
    if not password and len(user) >= 32:
        return Address(clean, token=user)
    return Address(clean, user[:200], password)


def _repository_path(host: str, path: str) -> str:
    if host in _TWO_LEVELS:
        return "/".join(path.split("/")[:3])
    # GitLab's pages follow "/-/", and a project in a subgroup can have the name of a tab.
    if "/-/" in path or host.startswith("gitlab."):
        return _PAGE.sub(r"\1", path)
    return _TAB.sub(r"\1", _PAGE.sub(r"\1", path))
