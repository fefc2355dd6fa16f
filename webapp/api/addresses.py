"""Tells which repository an address, or a prompt, names."""

import re
from urllib.parse import unquote, urlsplit

from webapp.repos.address import Kind, kind_of, parse_address

ISSUE = re.compile(r"(https?://\S{1,500}?)/(?:issues|pulls?)/\d{1,9}\b[^\s>]*")


def same_repository(one: str, other: str) -> bool:
    """Scheme, user, case and `.git` do not count. Ports do only where both name one for a kind."""
    (name, kind, port), (other_name, other_kind, other_port) = _parts(one), _parts(other)
    two_servers = kind == other_kind and port and other_port and port != other_port
    return name == other_name and not two_servers


def _parts(address: str) -> tuple[str, Kind, int | None]:
    url = parse_address(address).url
    if kind_of(url) == "local":
        return url, "local", None
    parts = urlsplit(url if "://" in url else "ssh://" + url.replace(":", "/", 1))
    host = re.sub(r"^(www|ssh|altssh)\.", "", parts.hostname or "")
    path = unquote(parts.path).strip("/").lower().removesuffix(".git")
    return f"{host}/{path}", kind_of(url), parts.port


def issue_in(prompt: str) -> re.Match[str] | None:
    """The address of an issue or a pull request in the first line. Group 1 is its repository's."""
    return ISSUE.search(prompt.strip().partition("\n")[0])


def is_only_an_issue(prompt: str) -> bool:
    return bool(ISSUE.fullmatch(prompt.strip().strip("<>")))
