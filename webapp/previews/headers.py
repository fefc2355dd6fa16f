"""Rewrites headers between a browser and an app, which takes itself to be on localhost."""

import re
from collections.abc import Iterable

from webapp.previews import cookies
from webapp.previews.addresses import MAX_PORT, origin_of
from webapp.previews.passes import Pass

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


def decode(raw: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in raw]


def encode(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def for_app(headers: Headers, granted: Pass) -> Headers:
    """Returns a request's headers as a browser in the sandbox would send them, except for Host."""
    origin, local = granted.origin, f"http://localhost:{granted.target.port}"
    kept = [("cookie", line)] if (line := cookies.for_app(headers)) else []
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
            kept += [(name, line) for line in cookies.for_browser(value, granted)]
        elif name == "content-security-policy":
            kept.append((name, _FRAMING.sub("", value).strip()))
        elif name in ("location", "content-location"):
            kept.append((name, _outside_url(value, granted)))
        else:
            kept.append((name, value))
    return kept


def _outside_url(url: str, granted: Pass) -> str:
    found = _LOCAL_URL.match(url)
    if found is None or int(found[1]) > MAX_PORT:
        return url
    return origin_of(granted.target._replace(port=int(found[1])), granted.site) + url[found.end() :]
