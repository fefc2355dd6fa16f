"""How this host reaches others: through the company's proxy, and trusting its authorities."""

import base64
import re
import ssl
from functools import cache
from ipaddress import ip_address, ip_network

LOOPBACK = ("127.0.0.1", "localhost", "::1")
_PORTS = {"http": 80, "https": 443}
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):(\d+)")


@cache
def tls_context() -> ssl.SSLContext:
    """Returns one shared context, because loading the certificates takes longer than a step."""
    import httpx  # Late, since a client's early start over plain HTTP does without it.

    return httpx.create_ssl_context()


def company_proxy(scheme: str, host: str, port: int | None) -> str | None:
    """Returns the proxy that the *_PROXY variables give for a host. Loopback never has one."""
    if host in LOOPBACK:
        return None
    from urllib.request import getproxies

    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or bypasses_proxy(host, port or _PORTS.get(scheme), proxies.get("no", "")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def basic_login(user: str, password: str) -> str:
    """Returns a Proxy-Authorization value. It is UTF-8, where aiohttp would send Latin-1."""
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


def bypasses_proxy(host: str, port: int | None, no_proxy: str) -> bool:
    """Says whether a NO_PROXY list covers a host. It looks up no name.

    Entries are domains, addresses or ranges, each with an optional port, between commas or spaces.
    urllib and httpx know no ranges, and requests knows neither spaces nor IPv6 ranges.
    """
    for entry in re.findall(r"[^,;\s'\"]+", no_proxy.lower()):
        name, only = found.groups() if (found := _WITH_PORT.fullmatch(entry)) else (entry, port)
        if str(only) == str(port) and (name == "*" or _covers(name, host.lower().rstrip("."))):
            return True
    return False


def _covers(name: str, host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".endswith(f".{name.lstrip('*.').rstrip('.')}")
    try:
        return address in ip_network(re.sub(r"[][]", "", name), strict=False)
    except ValueError:
        return False
