"""Which destinations a sandbox may reach. Pure rules: nothing here makes a connection."""

import re
from collections.abc import Iterable
from ipaddress import IPv6Address, ip_address, ip_network

ANY_HOST = "*"

_HOST = re.compile(r"(\*\.)?[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9])?(:\d{1,5})?")
_NAT64 = ip_network("64:ff9b::/96")


def clean_host(text: str) -> str:
    """`host`, `host:port` or `*.domain`, also out of a URL. Raises ValueError."""
    host = re.sub(r"^\w+://|/.*$", "", text.strip().lower()).rstrip(".")
    if not _HOST.fullmatch(host):
        raise ValueError(f"{text!r} is no host name; write it like example.com or *.example.com")
    return host


def is_listed(host: str, port: int, rules: Iterable[str]) -> bool:
    """A rule without a port stands for 80 and 443."""
    for rule in rules:
        name, _, only = rule.partition(":")
        named = host.endswith(name[1:]) if name.startswith("*.") else host == name
        if rule == ANY_HOST or (named and port in ([int(only)] if only else [80, 443])):
            return True
    return False


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = ip_address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not (address.is_multicast or address.is_reserved)
