"""Reads version ranges as pip, Poetry, npm, Cargo and Bundler write them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

Version = tuple[int, ...]
LOWEST, HIGHEST = (0, 0, 0), (9999, 0, 0)
MAX_LENGTH = 200


class Span(NamedTuple):
    """The versions from `low` up to, but without, `high`."""

    low: Version = LOWEST
    high: Version = HIGHEST


ANY = [Span()]
_CLAUSE = re.compile(
    r"[\s,]*(?P<operator>~>|~=|[<>!]=|={1,3}|[<>^~]|)\s*v?"
    r"(?P<numbers>\d{1,4}(\.\d{1,4})*)(?P<wild>(\.[x*])*)"
    r"([-.]?(a|alpha|b|beta|rc|dev|pre|p)\.?\d*|-\d+)?(\+[\w.-]+)?(?=[\s,]|$)[\s,]*"
)


def read_range(text: str, *, like_npm: bool = False) -> list[Span]:
    """Returns the versions that a range allows. Raises ValueError if it cannot be read.

    To npm, `<=3.1` includes every 3.1.x. To pip and Bundler it ends at 3.1.0.
    """
    if len(text) > MAX_LENGTH:
        raise ValueError("The range is too long")
    spans = []
    for choice in re.split(r"\|\|?", text.lower()):
        rest = re.sub(r"^(\S+)\s+-\s+(\S+)$", r">=\1 <=\2", choice.strip())
        allowed = ANY
        while rest not in ("", "*", "x"):
            if not (clause := _CLAUSE.match(rest)):
                raise ValueError(f"{text!r} is not a version range")
            allowed = overlap(allowed, _read_clause(clause, like_npm))
            rest = rest[clause.end() :]
        spans += allowed
    if not spans:
        raise ValueError(f"No version is in {text!r}")
    return sorted(set(spans))


def overlap(first: Iterable[Span], second: list[Span]) -> list[Span]:
    spans = (Span(max(a.low, b.low), min(a.high, b.high)) for a in first for b in second)
    return [span for span in spans if span.low < span.high]


def series(*numbers: int) -> Span:
    """Returns the versions that begin with these numbers."""
    return Span(_padded(numbers), _padded((*numbers[:-1], numbers[-1] + 1)))


def _padded(numbers: Version) -> Version:
    return (*numbers, 0, 0)[:3]


def _read_clause(clause: re.Match[str], like_npm: bool) -> list[Span]:
    operator, numbers = clause["operator"], tuple(map(int, clause["numbers"].split(".")))[:3]
    is_series = like_npm or clause["wild"] or not operator
    low, high = series(*(numbers if is_series else _padded(numbers)))
    if operator == "^":
        fixed = next((place for place, n in enumerate(numbers, 1) if n), len(numbers))
        high = series(*numbers[:fixed]).high
    elif operator == "~":
        high = series(*numbers[:2]).high
    elif operator in ("~>", "~="):
        high = series(*(numbers[:-1] or numbers)).high
    return {
        ">=": [Span(low=low)],
        ">": [Span(low=high)],
        "<": [Span(high=low)],
        "<=": [Span(high=high)],
        "!=": [Span(high=low), Span(low=high)],
    }.get(operator, [Span(low, high)])
