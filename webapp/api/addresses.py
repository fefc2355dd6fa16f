"""Tells when two addresses name one repository."""

import re
from urllib.parse import unquote, urlsplit

from webapp.repos.address import kind_of, parse_address

ISSUE = re.compile(r"(https?://\S{1,500}?)/(?:issues|pulls?)/\d{1,9}\b[^\s>]*")


def identity(address: str) -> str:
    """The same by HTTPS and by SSH: without scheme, user, port, case and `.git`."""
    url = parse_address(address).url
    if kind_of(url) == "local":
        return url
    parts = urlsplit(url if "://" in url else "ssh://" + url.replace(":", "/", 1))
    host = re.sub(r"^(www|ssh|altssh)\.", "", parts.hostname or "")
    return f"{host}/{unquote(parts.path).strip('/').lower().removesuffix('.git')}"


def issue_in(prompt: str) -> re.Match[str] | None:
    """The address of an issue or a pull request in the first line. Group 1 is its repository's."""
    return ISSUE.search(prompt.strip().partition("\n")[0])


def is_only_an_issue(prompt: str) -> bool:
    return bool(ISSUE.fullmatch(prompt.strip().strip("<>")))
