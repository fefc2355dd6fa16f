"""Reads a connection's fields as people paste them."""

import re
from urllib.parse import urlsplit

from agent_worker.errors import TreadleError
from webapp.lib.parsing import read_token, unwrapped

GITHUB = "https://github.com"
GITLAB = "https://gitlab.com"

_PEM = re.compile(r"-----BEGIN ((?:RSA )?PRIVATE KEY)-----(.+?)-----END \1-----", re.DOTALL)


def forge_urls(text: str, *, is_github: bool) -> list[str]:
    """Lists the forge's possible base URLs, given the address of a page, its API or a repository.

    Gitea and GitLab can be served under a path, so they have several to try.
    """
    text = unwrapped(text) or (GITHUB if is_github else "")
    text = re.sub(r"^git@([^:/]+):", r"\1/", text)
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        named = re.fullmatch(r"\w[\w.-]*|[0-9a-f:]+", url.hostname or "", re.ASCII)
        valid = named and url.scheme in ("http", "https") and url.port != 0
        (url.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not (valid and text.isprintable() and " " not in text and len(text) <= 500):
        raise TreadleError("Give the address of the forge's pages, like https://git.example.com.")
    host = url.netloc.rpartition("@")[2].lower()
    host = host.removesuffix(":443" if url.scheme == "https" else ":80")
    if host in ("github.com", "www.github.com", "api.github.com"):
        if not is_github:
            raise TreadleError("That is GitHub's address. Connect it as GitHub.")
        return [GITHUB]
    if host in ("gitlab.com", "www.gitlab.com"):
        if is_github:
            raise TreadleError("That is GitLab's address. Connect it as GitLab.")
        return [GITLAB]
    if is_github:
        return [f"{url.scheme}://{host.removeprefix('api.') if is_ghe_com(host) else host}"]
    parts = [part for part in url.path.split("/") if part.strip(".")][:3]
    return ["/".join([f"{url.scheme}://{host}", *parts[:n]]) for n in range(len(parts) + 1)]


def is_ghe_com(host: str) -> bool:
    return host.endswith(".ghe.com")


def clean_token(text: str) -> str:
    token = read_token(text)
    if not re.fullmatch(r"[!-~]{1,2000}", token):
        raise TreadleError("A token is one word of plain letters, digits and signs. Copy it again.")
    return token


def clean_private_key(text: str) -> str:
    """Returns the key as valid PEM, even if its line breaks were lost or written as \\n."""
    # Slow to load, and every turn imports this module.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    problem = TreadleError("Paste the whole .pem file that GitHub made as the App's private key.")
    if not (found := _PEM.search(text.replace("\\n", "\n"))):
        raise problem
    lines = re.findall(".{1,64}", "".join(found[2].split()))
    pem = "\n".join([f"-----BEGIN {found[1]}-----", *lines, f"-----END {found[1]}-----", ""])
    try:
        key = load_pem_private_key(pem.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise problem from None
    if not isinstance(key, RSAPrivateKey):
        raise problem
    return pem


def clean_app_id(text: str) -> str:
    app_id = re.sub(r"(?i)^(app|client) id:?\s*", "", unwrapped(text))
    if not re.fullmatch(r"[\w.]{1,100}", app_id, re.ASCII):
        raise TreadleError("Give the App ID or the client ID from the App's settings page.")
    return app_id


def clean_handle(text: str) -> str:
    handle = unwrapped(text).removeprefix("@").removesuffix("[bot]")
    if not re.fullmatch(r"\w([\w.-]{0,98}\w)?", handle, re.ASCII):
        raise TreadleError("A handle is one word of letters, digits, - and _, like treadle.")
    return handle


def clean_organisation(text: str) -> str:
    """Returns an organisation's name, given that or the address of one of its pages."""
    path = re.sub(r"^(https?://[^/]+|[^/]+\.[^/]+)/((orgs|organizations)/)?", "", unwrapped(text))
    name = re.split("[/?#]", path.removeprefix("@"))[0]
    if text.strip() and not re.fullmatch(r"\w[\w-]{0,99}", name, re.ASCII):
        raise TreadleError("Give the organisation's name as it is in its address, like acme.")
    return name
