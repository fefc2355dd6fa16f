"""Decides which destinations a sandbox may reach. Nothing here makes a connection."""

import re
from collections.abc import Iterable
from ipaddress import IPv6Address, ip_address, ip_network

ANY_HOST = "*"

_HOST = re.compile(r"(\*\.)?[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9])?(:\d{1,5})?")
_RANGE = re.compile(r"(?P<range>\d+(\.\d+){3}/\d+)(?P<port>:\d{1,5})?")
_IPV4 = re.compile(r"(?P<address>\d+(\.\d+){3})(:(?P<port>\d{1,5}))?")
_IPV6 = re.compile(r"\[(?P<address>[\da-fA-F:.]+)\](:(?P<port>\d{1,5}))?")
_NAT64 = ip_network("64:ff9b::/96")


def clean_host(text: str) -> str:
    """Reads `host`, `host:port` or `*.domain`, also from a URL. Raises ValueError."""
    host = re.sub(r"^\w+://|/.*$", "", text.strip().lower()).rstrip(".")
    if not _HOST.fullmatch(host):
        raise ValueError(f"{text!r} is not a host name; write it like example.com or *.example.com")
    return host


def clean_private_rule(text: str) -> str:
    """Reads `*`, or a host, an IPv4 range or `[IPv6]`, with an optional port. Raises ValueError."""
    if text == ANY_HOST:
        return text
    if found := _IPV6.fullmatch(text):
        return text.replace(found["address"], str(IPv6Address(found["address"])), 1)
    if found := _RANGE.fullmatch(text):
        return f"{ip_network(found['range'], strict=False)}{found['port'] or ''}"
    if re.match(r"[\d.]+(/\d|-[\d.]+$)", text):
        raise ValueError(f"{text!r} is not a range; write it like 10.0.0.0/8 or 10.0.0.0/8:8443")
    return clean_host(text)


def may_reach(host: str, port: int, addresses: Iterable[str], rules: Iterable[str]) -> bool:
    """Says whether the host is listed, or each of its addresses is public or listed."""
    rules = list(rules)
    parts = (rule.partition(":") for rule in rules if _RANGE.fullmatch(rule))
    ranges = [ip_network(name) for name, _, only in parts if port in _ports(only)]
    literals = filter(None, map(_IPV6.fullmatch, rules))
    ranges += [ip_network(each["address"]) for each in literals if port in _ports(each["port"])]
    singles = filter(None, map(_IPV4.fullmatch, rules))
    listed = {each["address"] for each in singles if port in _ports(each["port"])}
    return is_listed(host, port, rules) or all(
        is_public(address)
        or address in listed
        or any(ip_address(address) in each for each in ranges)
        for address in addresses
    )


def _ports(only: str) -> list[int]:
    return [int(only)] if only else [80, 443]


def is_listed(host: str, port: int, rules: Iterable[str]) -> bool:
    """Says whether a rule matches the host and port. A rule without a port means 80 and 443."""
    for rule in rules:
        name, _, only = rule.partition(":")
        named = host.endswith(name[1:]) if name.startswith("*.") else host == name
        if rule == ANY_HOST or (named and port in _ports(only)):
            return True
    return False


def is_own_host(host: str) -> bool:
    """Says whether a name, used inside a sandbox, means that sandbox itself."""
    return bool(re.fullmatch(r"(.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|::1", host))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = ip_address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not (address.is_multicast or address.is_reserved)
