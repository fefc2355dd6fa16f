"""Masks secrets in a terminal's output, and holds none of it back.

Each character of a secret is covered by one other, so the cursor stays where programs expect it.
If later output changes what the end of the line should be, that end is drawn again.
"""

import re

from agent_worker.lib.masking import Masker
from agent_worker.terminal.escapes import DRAWING

SHOWN_OF_A_BEGINNING = 4
"""Without these, everyday words would be covered while they are typed."""

# Colours can split a secret, and so can the space and return with which Readline wraps a line.
_INVISIBLE = re.compile(rf"({DRAWING}| \r(?!\n)|\r)")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_PLAIN_END = re.compile(r"[ -~]*")


class StreamMask:
    def __init__(self, known: Masker, in_sandbox: Masker) -> None:
        """Takes all secrets, and those of them that the sandbox was given.

        Only the latter are covered before they are whole. For any other, that would let a person
        guess it one key at a time.
        """
        self._known, self._in_sandbox = known, in_sandbox
        self._true = self._drawn = ""
        self._in_reach = 0
        """How many of the last characters lie straight before the cursor."""

    def feed(self, text: str) -> str:
        """Returns what to draw for output that has passed the `EscapeFilter`."""
        before, longest = len(self._true), self._known.longest
        pieces = _INVISIBLE.split(text)
        true = self._true + "".join(pieces[::2])
        wanted = self._cover(true)
        # Further back, the beginning of a secret may have been forgotten.
        reach = min(self._in_reach, longest, before)
        correction = _redraw(self._drawn[before - reach :], wanted[before - reach : before])
        if wanted[before:] != true[before:]:
            at = before
            for n in range(0, len(pieces), 2):
                pieces[n], at = wanted[at : at + len(pieces[n])], at + len(pieces[n])
        self._note_reach(pieces)
        keep = max(len(true) - 2 * longest, 0)
        self._true, self._drawn = true[keep:], wanted[keep:]
        return correction + "".join(pieces)

    def _cover(self, text: str) -> str:
        text = cover(self._known, text)
        start = self._in_sandbox.unfinished_from(text) + SHOWN_OF_A_BEGINNING
        return text[:start] + _stars(text[start:])

    def _note_reach(self, pieces: list[str]) -> None:
        reach = 0
        for n in reversed(range(len(pieces))):
            if n % 2 == 0:
                plain = _PLAIN_END.match(pieces[n][::-1])
                reach += plain.end() if plain else 0
                if plain and plain.end() == len(pieces[n]):
                    continue
            elif _COLOUR.fullmatch(pieces[n]):
                continue
            self._in_reach = reach
            return
        self._in_reach += reach


def cover(masker: Masker, text: str) -> str:
    """Masks the text's secrets, each at its own width."""
    parts, done = [], 0
    for start, end, name in masker.find(text):
        parts += [text[done:start], _label(name, text[start:end])]
        done = end
    return "".join([*parts, text[done:]])


def _label(name: str, secret: str) -> str:
    first, newline, rest = secret.partition("\n")
    fitting = (each for each in (f"[secret: {name}]", "[secret]") if len(each) <= len(first))
    return next(fitting, "").ljust(len(first), "*") + newline + _stars(rest)


def _stars(text: str) -> str:
    return re.sub(".", "*", text)


def _redraw(drawn: str, wanted: str) -> str:
    if drawn == wanted:
        return ""
    same = next(n for n, (old, new) in enumerate(zip(drawn, wanted, strict=True)) if old != new)
    return "\b" * (len(drawn) - same) + wanted[same:]
