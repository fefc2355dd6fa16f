"""Picks values out of parsed files. A value of the wrong type counts as absent."""

import re
from typing import Any

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def pick(data: object, *keys: str) -> object:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def table(data: object, *keys: str) -> dict[str, Any]:
    found = pick(data, *keys)
    return {k: v for k, v in found.items() if k and k == text(k)} if isinstance(found, dict) else {}


def items(data: object, *keys: str) -> list[Any]:
    """Returns a list. Most formats let one item stand for a list of it."""
    found = pick(data, *keys)
    return found if isinstance(found, list) else [found] if found else []


def text(data: object, *keys: str) -> str:
    found = pick(data, *keys)
    if isinstance(found, int | float) and abs(found) < 10**12:
        return str(found).lower()
    return found if isinstance(found, str) and not _UNSTORABLE.search(found) else ""


def strings(data: object, *keys: str) -> list[str]:
    return [found for each in items(data, *keys) if (found := text(each))]


def variables(data: object, *keys: str) -> dict[str, str]:
    """Reads a table of variables, or a list of NAME=value."""
    pairs = [each.partition("=")[::2] for each in strings(data, *keys) if "=" in each]
    for name, value in table(data, *keys).items():
        pairs.append((name, text(value) or text(value, "value")))
    return {name: value for name, value in pairs if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}
