"""Rewrites headers between a browser and an app, which takes itself to be on localhost."""

import re
from collections.abc import Iterable

from webapp.previews.addresses import MAX_PORT, origin_of
from webapp.previews.passes import COOKIE, Pass, cookie_of

Headers = list[tuple[str, str]]

ALWAYS = [
    ("cache-control", "no-store"),  # An erasure cannot reach a cache.
    ("referrer-policy", "same-origin"),
    ("origin-agent-cluster", "?1"),  # Or two previews could meet by setting `document.domain`.
    ("x-accel-buffering", "no"),
]
_OF_ONE_HOP = "connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade"
# What a proxy in front of Treadle adds would undo the address, or give away a person's identity.
_NOT_FOR_APP = re.compile(
    f"{_OF_ONE_HOP}|host|expect|sec-websocket-.*|forwarded|via|x-forwarded-.*|x-real-ip|x-original-.*"
    "|x-auth-request-.*|x-amzn-oidc-.*|x-goog-.*|x-ms-(client-principal|token).*|x-pomerium-.*"
    "|x-authentik-.*|cf-.*|remote-.*|tailscale-.*"
)
# These command such a proxy or a cache, or bind the browser beyond this response and origin.
_NOT_FROM_APP = re.compile(
    f"{_OF_ONE_HOP}|date|server|x-accel-.*|x-(lighttpd-)?send-?file.*|x-reproxy-.*|surrogate-.*"
    "|(.*-)?cache-control|expires|alt-svc|clear-site-data|strict-transport-security|nel|report-to"
    "|referrer-policy|origin-agent-cluster|x-frame-options"
)
_LOCAL_URL = re.compile(
    r"(?:https?:)?//(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):([1-9][0-9]{0,4})(?=[/?#]|$)",
    re.IGNORECASE,
)
_FRAMING = re.compile(r"(^|(?<=[;,]))\s*frame-ancestors\b[^;,]*;?", re.IGNORECASE)
_IN_FRAME = "Secure; SameSite=None; Partitioned"
"""Only such a cookie works in another site's frame."""


def decode(raw: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in raw]


def encode(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def split_cookies(headers: Headers) -> tuple[str, str]:
    """Returns the value of the pass's cookie, and the Cookie header without it."""
    lines = [value for name, value in headers if name == "cookie"]
    pairs = [pair.strip() for line in lines for pair in line.split(";") if pair.strip()]
    ours = [pair for pair in pairs if pair.startswith(f"{COOKIE}=")]
    others = "; ".join(pair for pair in pairs if pair not in ours)
    return (ours[0].partition("=")[2] if ours else ""), others


def pass_cookie(granted: Pass) -> str:
    reach = _IN_FRAME if granted.in_pane else "Secure; SameSite=Lax"
    return f"{COOKIE}={cookie_of(granted)}; Path=/; HttpOnly; {reach}"


def for_app(headers: Headers, granted: Pass) -> Headers:
    """Returns a request's headers as a browser in the sandbox would send them, except for Host."""
    origin, local = granted.origin, f"http://localhost:{granted.target.port}"
    kept = [("cookie", cookies)] if (cookies := split_cookies(headers)[1]) else []
    for name, value in headers:
        if name in ("origin", "referer") and f"{value}/".startswith(f"{origin}/"):
            kept.append((name, local + value.removeprefix(origin)))
        elif name not in ("cookie", "referer") and not _NOT_FOR_APP.fullmatch(name):
            kept.append((name, value))
    return kept


def for_browser(headers: Headers, granted: Pass) -> Headers:
    kept = [*ALWAYS, ("content-security-policy", f"frame-ancestors 'self' {granted.site}")]
    is_chunked = any(name == "transfer-encoding" for name, _ in headers)
    for name, value in headers:
        if _NOT_FROM_APP.fullmatch(name) or (is_chunked and name == "content-length"):
            continue
        if name == "set-cookie":
            kept += [(name, cookie)] if (cookie := _app_cookie(value, granted)) else []
        elif name == "content-security-policy":
            kept.append((name, _FRAMING.sub("", value).strip()))
        elif name in ("location", "content-location"):
            kept.append((name, _outside_url(value, granted)))
        else:
            kept.append((name, value))
    return kept


def _app_cookie(line: str, granted: Pass) -> str:
    """Keeps a cookie to its own host. Returns "" for one that would replace the pass."""
    pair, *attributes = (part.strip() for part in line.split(";"))
    if COOKIE.lower() in pair.lower():
        return ""
    dropped = ("domain", "secure", "samesite", "partitioned") if granted.in_pane else ("domain",)
    kept = [each for each in attributes if each.partition("=")[0].strip().lower() not in dropped]
    return "; ".join([pair, *kept, _IN_FRAME] if granted.in_pane else [pair, *kept])


def _outside_url(url: str, granted: Pass) -> str:
    found = _LOCAL_URL.match(url)
    if found is None or int(found[1]) > MAX_PORT:
        return url
    return origin_of(granted.target._replace(port=int(found[1])), granted.site) + url[found.end() :]
