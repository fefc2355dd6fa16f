"""Passes cookies between a browser and an app, and keeps Treadle's and other previews' from it.

Under a team's domain, one preview's script can set a cookie for all of them, and a request does not
say who has set a cookie. So each cookie that the app sets gets a second one with its hash, which no
other host can set, and only a cookie with such a hash goes back to the app.
"""

import hashlib

from django.conf import settings

from webapp.previews.passes import COOKIE, Pass, cookie_of

_HASH = f"{COOKIE}_"
_IN_FRAME = "Secure; SameSite=None; Partitioned"
"""Only such a cookie works in another site's frame."""


def sealed_pass(headers: list[tuple[str, str]]) -> str:
    return next((value for name, value in _sent(headers) if name == COOKIE), "")


def pass_cookie(granted: Pass) -> str:
    return _own(COOKIE, cookie_of(granted), granted)


def for_app(headers: list[tuple[str, str]]) -> str:
    """Returns the Cookie header that the app gets."""
    sent = _sent(headers)
    hashes = {value for name, value in sent if name.startswith(_HASH)}
    return "; ".join(
        f"{name}={value}"
        for name, value in sent
        if not name.startswith(COOKIE) and (_is_host_only(name) or _hash(name, value) in hashes)
    )


def for_browser(line: str, granted: Pass) -> list[str]:
    """Returns the Set-Cookie headers that stand for one of the app's, and keep it to its host."""
    pair, *attributes = (part.strip() for part in line.split(";"))
    if COOKIE.lower() in pair.lower():
        return []
    dropped = ("domain", "secure", "samesite", "partitioned") if granted.in_pane else ("domain",)
    kept = [each for each in attributes if _key(each) not in dropped]
    cookie = "; ".join([pair, *kept, _IN_FRAME] if granted.in_pane else [pair, *kept])
    name, value = _split(pair)
    if _is_host_only(name):
        return [cookie]
    paths = [_split(each)[1] for each in kept if _key(each) == "path"]
    lifetime = [each for each in kept if _key(each) in ("expires", "max-age")]
    hashed = _own(_HASH + _hash(name, *paths)[:8], _hash(name, value), granted)
    return [cookie, "; ".join([hashed, *lifetime])]


def _is_host_only(name: str) -> bool:
    """Says whether no other preview can have set it. Each name under localhost is its own site."""
    return name.startswith("__Host-") or settings.CONFIG.preview_domain in ("", "localhost")


def _own(name: str, value: str, granted: Pass) -> str:
    reach = _IN_FRAME if granted.in_pane else "Secure; SameSite=Lax"
    return f"{name}={value}; Path=/; HttpOnly; {reach}"


def _sent(headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
    lines = (value for name, value in headers if name == "cookie")
    return [_split(pair) for line in lines for pair in line.split(";") if "=" in pair]


def _split(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    return name.strip(" \t"), value.strip(" \t")


def _key(attribute: str) -> str:
    return _split(attribute)[0].lower()


def _hash(*parts: str) -> str:
    return hashlib.sha256("=".join(parts).encode()).hexdigest()[:32]
