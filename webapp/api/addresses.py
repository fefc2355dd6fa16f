"""Tells whether two addresses name one repository."""

import re
from urllib.parse import unquote, urlsplit

from webapp.repos.address import Kind, kind_of, parse_address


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
