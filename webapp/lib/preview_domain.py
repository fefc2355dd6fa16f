"""Reads TREADLE_PREVIEW_DOMAIN, and refuses a domain from which a page could act on Treadle."""

import re
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from webapp.lib.parsing import unwrapped

_NAME = re.compile(r"([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?")


def is_loopback(host: str) -> bool:
    """Says whether a browser takes this name for its own machine, and so for a secure origin."""
    return host in ("localhost", "127.0.0.1", "::1") or host.endswith(".localhost")


def read_domain(typed: str, public_url: str, allowed_hosts: str) -> str:
    """Returns the bare domain of `https://*.Example.net/`, or "" if none is set."""
    domain = re.sub(r"^(https?://)?\*?\.?|\.?/?$", "", unwrapped(typed).lower())
    if typed and (problem := _problem(domain, public_url, allowed_hosts)):
        raise ImproperlyConfigured(f"TREADLE_PREVIEW_DOMAIN cannot be {typed}. {problem}")
    return domain


def _problem(domain: str, public_url: str, allowed_hosts: str) -> str:
    if not _NAME.fullmatch(domain):
        return "Give a domain with no port or path, such as example-previews.net."
    own = urlsplit(public_url).hostname or "localhost"
    if is_loopback(domain) and not is_loopback(own):
        return "That name leads to each person's own machine, and not to TREADLE_PUBLIC_URL."
    if not (is_loopback(domain) or public_url.startswith("https://")):
        return "Previews on a domain need HTTPS, so set TREADLE_PUBLIC_URL to an https:// address."
    from publicsuffixlist import PublicSuffixList  # Slow to load, and only a team needs it.

    # Browsers differ in how new their lists are, so only the registries' part is relied on.
    site = PublicSuffixList(only_icann=True).privatesuffix
    for host in [own, *allowed_hosts.lower().replace(",", " ").split()]:
        if host == "*":
            return "With * in TREADLE_ALLOWED_HOSTS, Treadle's own pages would be served there too."
        covers = host.startswith(".") and f".{domain}".endswith(host)
        if covers or site(f"preview.{domain}") == site(host.lstrip(".")):
            return (
                f"It is part of the same site as {host}, so a preview could set Treadle's cookies. "
                "Use a separately registered domain, such as example-previews.net."
            )
    return ""
