"""Writes to the terminal. What others wrote stays text: no markup and no escape gets through."""

import re
from functools import cache

from rich.console import Console

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def inert(text: str) -> str:
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r\n", "\n"))


@cache
def console(*, stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def tell(text: str, style: str = "") -> None:
    """Progress and errors, on stderr."""
    console(stderr=True).print(inert(text), style=style)


def put(text: str, style: str = "") -> None:
    """Results, on stdout."""
    console(stderr=False).print(inert(text), style=style)
