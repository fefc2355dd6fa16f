"""Reads the server's address and token as people paste them."""

import os
import re
from urllib.parse import urlsplit

from agent_worker.errors import TreadleError

BAD_URL = "TREADLE_URL must be like https://treadle.example.com, with no password."


def named_server() -> tuple[str, str] | None:
    """Returns the URL and the token that the environment gives, if it names a server."""
    url, token = (os.environ.get(f"TREADLE_{name}", "").strip() for name in ("URL", "TOKEN"))
    if bool(url) != bool(token):
        raise TreadleError(
            f"TREADLE_{'TOKEN' if url else 'URL'} is not set. A server takes both TREADLE_URL and "
            "TREADLE_TOKEN; its Settings page makes tokens. To work on the data directory, "
            "unset both."
        )
    return (url, token) if url else None


def base_url(text: str) -> str:
    """Returns the server's base URL, also when given that of the API or of a task's page."""
    try:
        url = urlsplit(text.strip("\"'"))
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or "@" in url.netloc:
        raise TreadleError(BAD_URL)
    path = re.sub(r"/(api|tasks)(/.*)?$", "", url.path).rstrip("/")
    return f"{url.scheme}://{url.netloc}{path}/"


def authorization(token: str) -> dict[str, str]:
    token = token.strip("\"'").removeprefix("Bearer ")
    if not re.fullmatch(r"[!-~]+", token):
        raise TreadleError("TREADLE_TOKEN holds a space or an odd character. Copy it again.")
    return {"Authorization": f"Bearer {token}"}
