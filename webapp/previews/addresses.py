"""The host names of previews: PORT-TASK under the preview domain."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest

from agent_worker.errors import TreadleError
from webapp.lib.preview_domain import is_loopback

MAX_PORT = 65535
_HOST = re.compile(r"([1-9][0-9]{0,4})-([0-9a-f]{32})\.([a-z0-9.-]+?)\.?(:[0-9]+)?")


class NoPreviews(TreadleError):
    pass


class Target(NamedTuple):
    thread_id: UUID
    port: int


def site_of(request: HttpRequest) -> str:
    """Returns Treadle's own origin, as this request's sender reaches it."""
    return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"


def domain_for(site: str) -> str:
    if domain := settings.CONFIG.preview_domain:
        if is_loopback(urlsplit(site).hostname or "") or not is_loopback(domain):
            return str(domain)
    elif is_loopback(urlsplit(site).hostname or ""):
        return "localhost"  # Each name below it is a site of its own, and needs no DNS.
    raise NoPreviews(
        "Previews need a domain of their own, since they run a task's code in your browser. "
        "Whoever runs Treadle can set TREADLE_PREVIEW_DOMAIN to a wildcard domain that leads here."
    )


def origin_of(target: Target, site: str) -> str:
    """Returns a preview's origin. The same server answers it, so it has the site's port."""
    parts = urlsplit(site)
    port = (
        "" if parts.port in (None, {"http": 80, "https": 443}[parts.scheme]) else f":{parts.port}"
    )
    return f"{parts.scheme}://{target.port}-{target.thread_id.hex}.{domain_for(site)}{port}"


def target_of(host: str) -> Target | None:
    """Reads a Host header. Returns None unless it names a preview."""
    found = _HOST.fullmatch(host.lower())
    if found and found[3] == (settings.CONFIG.preview_domain or "localhost"):
        return Target(UUID(found[2]), int(found[1]))
    return None


def local_path(typed: str) -> str:
    """Returns the path of `about`, `/about` or a pasted `http://localhost:5173/about`."""
    path = re.sub(r"^(https?://[^/?#]*|(localhost|127\.0\.0\.1):[0-9]+)", "", typed.strip())
    return path if path.startswith("/") else f"/{path}"
