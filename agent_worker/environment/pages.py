"""Reads the list of pages of which Treadle takes screenshots."""

import re
from urllib.parse import urljoin, urlsplit

from agent_worker.errors import TreadleError
from agent_worker.sandbox.addresses import is_own_host

MAX_PAGES = 6
_EXAMPLE = "such as http://localhost:5173/"


def read_pages(text: str) -> list[str]:
    """Returns whole addresses. A path, such as /cart, is on the server of the page above it."""
    pages: list[str] = []
    text = re.sub(r"(?m)(^|\s)#(\s.*|$)|^\s*[-*] ", " ", text)  # Comments and bullets.
    for word in re.split(r"[,;]?(?:\s+|$)", text):
        if typed := word.strip("\"'`<>"):
            pages.append(_address(typed, pages[-1] if pages else ""))
    pages = list(dict.fromkeys(pages))
    if len(pages) > MAX_PAGES:
        raise TreadleError(f"Name at most {MAX_PAGES} pages.")
    return pages


def pages_problem(dev_server: str, pages: str) -> str:
    """Returns why these two cannot be used together, or ""."""
    try:
        found = read_pages(pages)
    except TreadleError as error:
        return str(error)
    if dev_server.strip() and not found:
        return f"Name a page that the dev server serves, {_EXAMPLE}"
    if found and not dev_server.strip():
        return "Pages need the command that starts their dev server."
    return ""


def _address(typed: str, above: str) -> str:
    if typed.startswith("/") and not above:
        raise TreadleError(f"Give the first page with its port, {_EXAMPLE}")
    try:
        url = urljoin(above, typed) if typed.startswith("/") else typed
        parts = urlsplit(url if re.match(r"\w+://", url) else f"http://{url}")
        is_web = parts.scheme in ("http", "https") and parts.port != 0
        if is_web and is_own_host(parts.hostname or "") and len(url) <= 500:
            return parts._replace(path=parts.path or "/").geturl()
    except ValueError:
        pass
    raise TreadleError(f"{typed[:100]} is not a path or an address in the sandbox, {_EXAMPLE}")
