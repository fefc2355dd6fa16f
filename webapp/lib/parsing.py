"""Reads values as people type or paste them."""

import json
import re
from io import StringIO

from agent_worker.errors import TreadleError
from agent_worker.lib.text import clean_text
from agent_worker.sandbox.addresses import clean_host

_WRAPPING = "\"'<>`\u2018\u2019\u201c\u201d\ufeff\u200b\u00a0 \t\r\n"
_ASSIGNMENT = re.compile(r"^(export\s+)?[A-Z_]+=(?!=*$)")
_PAIR = re.compile(
    r"""(export\s+|\?)?(?P<name>[\w.-]+)\s*[:=]\s*"""
    r"""((?P<quote>["'])(?P<quoted>[ -~]*)(?P=quote)|(?!["'])(?P<bare>[ -~]*?))(\s+\#.*)?""",
    re.ASCII,
)


def unwrapped(text: str) -> str:
    """Strips the quotes, brackets and invisible characters that come with a pasted word."""
    return text.strip(_WRAPPING).strip()


def read_value(text: str) -> str:
    """Reads one word, alone or in a shell profile's `export NAME="word"`."""
    return unwrapped(_ASSIGNMENT.sub("", unwrapped(text)))


def read_token(text: str) -> str:
    """Reads a key or a token, alone or in an Authorization header."""
    return re.sub(r"(?i)^(authorization:\s*)?(bearer|token)\s+", "", read_value(text))


def read_host(text: str) -> str:
    """Reads one entry of a list of hosts, alone or in a URL."""
    text = unwrapped(text)
    if re.fullmatch(r"(\d+\.){1,3}\d+(/(?!32$)|-)[\d.]+(:\d+|/)?", text):
        raise TreadleError(f"{text} is a range of addresses. List each host by name or address.")
    try:
        return clean_host(text)
    except ValueError as error:
        raise TreadleError(f"{error}.") from None


def read_number(text: str | None) -> int | None:
    """Reads an id or a position from a URL or a form. Returns None unless a column can hold it."""
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else None


def read_count(value: object) -> object:
    """Turns 128,000 or 128k into a number, and returns anything else unchanged."""
    text = str(value).strip().lower()
    if re.fullmatch(r"\d{1,3}([,._' \u00a0\u202f]\d{3}){1,6}", text):
        return int(re.sub(r"\D", "", text))
    if short := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([km])", text):
        return round(float(short[1]) * (1000 if short[2] == "k" else 1_000_000))
    return value


def read_pairs(text: str) -> dict[str, str]:
    """Reads lines of `Name: value` or `NAME=value`, or a JSON object."""
    text = clean_text(text.strip())
    if text.startswith("{"):
        try:
            given = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise TreadleError(f"That is not valid JSON: {error}.") from None
        if nested := [name for name, value in given.items() if isinstance(value, dict | list)]:
            raise TreadleError(f"The value of {nested[0]} must be text, not an object or a list.")
        lines = [f'{name}="{value}"' for name, value in given.items()]
    else:
        lines = text.splitlines()
    pairs = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        pair = _PAIR.fullmatch(line)
        if pair is None:
            raise TreadleError(f"Line {number} must be a name, : or =, and a value in plain ASCII.")
        pairs[pair["name"]] = pair["quoted"] if pair["quote"] else pair["bare"]
    return pairs


def read_env(text: str) -> dict[str, str]:
    """Reads the text of a .env file."""
    from dotenv.parser import parse_stream  # Late, since every client command loads this module.

    pairs = {}
    text = clean_text(text)
    for entry in parse_stream(StringIO(text)):
        if entry.error or (entry.key and entry.value is None):
            blank = len(entry.original.string) - len(entry.original.string.lstrip("\n"))
            raise TreadleError(f"Line {entry.original.line + blank} must be NAME=value.")
        if entry.key:
            only_comment = re.match(r"[^=]*=[ \t]+#", entry.original.string)
            pairs[entry.key] = "" if only_comment else entry.value or ""
    return pairs
