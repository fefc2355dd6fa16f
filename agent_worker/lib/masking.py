"""Replaces known secrets with named placeholders."""

import base64
import json
import re
import threading
from collections.abc import Iterable, Iterator
from urllib.parse import quote

# Anything shorter would turn up in ordinary code.
SHORTEST_SECRET = 8
# A longer line of a secret is taken for the secret, wherever it stands.
_LONG_LINE = 20
# How many of a secret's first characters make the end of a text look like it.
_TELLING = 3
_SPACE = re.compile(r"\s")
# Lines that many files have, such as `[default]`, `clusters:` and `apiVersion: v1`.
_COMMON_LINE = re.compile(
    r"\[.*\]|.*[:{\[]|"
    r'(?!.*(pass|pwd|pin|secret|token|key))[-\s"]*[\w.-]+"?(: | ?= ?)[^=].{0,6}',
    re.IGNORECASE,
)


def spellings(value: str) -> list[str]:
    """Lists the forms in which programs write a secret: encoded, quoted or a line at a time."""
    escaped = quote(value, safe="")
    forms = [value, escaped, re.sub("%..", lambda code: code[0].lower(), escaped)]
    for before in range(3):  # Base64 depends on where in its groups of three the value begins.
        encoded = base64.b64encode(b" " * before + value.encode()).decode()
        forms.append(encoded[(0, 2, 3)[before] : (before + len(value.encode())) * 8 // 6])
    forms += [form for form in _printed(value) if len(form) >= SHORTEST_SECRET]
    forms += [line for line in _lines(value) if len(line) >= _LONG_LINE]
    return list(dict.fromkeys(forms))


def _printed(value: str) -> list[str]:
    """Lists how shells, terminals and languages print a value, without the quotes around it."""
    return [
        re.sub(r'[$`"\\]', r"\\\g<0>", value),  # export -p
        re.sub(r"""^[#~]|[][ !"$&'()*,;<>?\\^`{|}]""", r"\\\g<0>", value),  # printf %q
        value.replace("'", r"'\''"),  # set, and set -x
        value.replace("'", "'\"'\"'"),  # The same in dash.
        repr(value + '"')[1:-2],  # Bash's $'...'. The added quote makes Python escape the other.
        repr(value)[1:-1],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        value.replace("\n", "\r\n"),  # On a terminal.
        value.strip(),
        " ".join(value.split()),  # An unquoted variable.
    ]


def _lines(value: str) -> list[str]:
    return [line.strip() for line in value.split("\n") if not line.startswith("-----")]


def _short_lines(value: str) -> list[str]:
    """Lists the lines that are masked, but too short to show that a file holds the secret."""
    short = (line for line in _lines(value) if SHORTEST_SECRET <= len(line) < _LONG_LINE)
    return [line for line in short if not _COMMON_LINE.fullmatch(line)]


class Masker:
    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        """Takes the secrets as pairs of name and value."""
        self.known: list[tuple[str, str]] = []
        self._adding = threading.Lock()
        self._spellings: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._pattern = re.compile("(?!)")
        self.longest = 0
        """The length of the longest text that is masked."""
        self.add(secrets)

    def add(self, secrets: Iterable[tuple[str, str]]) -> None:
        """Masks these too, such as a token that was just refreshed. Any thread may call it."""
        with self._adding:
            usable = (pair for pair in secrets if len(pair[1]) >= SHORTEST_SECRET)
            if not (new := [pair for pair in usable if pair not in self.known]):
                return
            known = self.known = self.known + new
            self._spellings = {form: name for name, value in known for form in spellings(value)}
            lines = {line: name for name, value in known for line in _short_lines(value)}
            self._names = lines | self._spellings
            # The pattern comes last, so that another thread finds a name for whatever it matches.
            longest_first = sorted(self._names, key=len, reverse=True)
            self.longest = len(longest_first[0])
            self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def mask(self, text: str) -> str:
        return self._pattern.sub(lambda match: f"[secret: {self._names[match[0]]}]", text)

    def pieces(self, text: str) -> Iterator[tuple[str, str]]:
        """Cuts the text at its secrets, and yields each piece as it is shown and as it is."""
        start = 0
        for match in self._pattern.finditer(text):
            yield (plain := text[start : match.start()]), plain
            yield self.mask(match[0]), match[0]
            start = match.end()
        yield text[start:], text[start:]

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Yields the start, end and name of each secret in the text."""
        for match in self._pattern.finditer(text):
            yield match.start(), match.end(), self._names[match[0]]

    def secret_in(self, data: bytes) -> str | None:
        """Returns the name of a secret that the data holds, if it holds any."""
        found = (name for form, name in self._spellings.items() if form.encode() in data)
        return next(found, None)

    def secrets(self) -> dict[str, str]:
        """Returns each text that shows a file to hold a secret, with that secret's name."""
        return dict(self._spellings)

    def placeholders(self) -> dict[str, list[str]]:
        """Returns each placeholder, with the texts that it can stand for."""
        found: dict[str, list[str]] = {}
        for text, name in self._names.items():
            found.setdefault(f"[secret: {name}]", []).append(text)
        return found

    def placeholder_in(self, text: str) -> str | None:
        placeholders = (f"[secret: {name}]" for name in self._names.values())
        return next((each for each in placeholders if each in text), None)

    def mask_unfinished(self, text: str) -> str:
        """Masks text that is still arriving, holding back an end that could become a secret."""
        return self.split_unfinished(text)[0]

    def split_unfinished(self, text: str) -> tuple[str, str]:
        """Returns the masked text that is safe to show, and the end that was held back.

        Only a secret's first characters decide that. If all did, anyone who can have text printed
        could learn a key one character at a time, from what is held back.
        """
        text = self.mask(text)
        safe = min((_lookalike(value, text) for value in self._names), default=len(text))
        return text[:safe], text[safe:]

    def unfinished_from(self, text: str) -> int:
        """Returns where the end of the text starts that could become a secret."""
        return min((_beginning(value, text) for value in self._names), default=len(text))


def _lookalike(value: str, text: str) -> int:
    """Returns where the longest suffix of `text` starts that opens like `value`, and is no longer.

    White space ends the likeness unless `value` has some there too.
    """
    start = text.find(value[0], max(0, len(text) - len(value) + 1))
    while start >= 0 and not (
        value.startswith(text[start : start + _TELLING])
        and all(value[gap.start() - start].isspace() for gap in _SPACE.finditer(text, start))
    ):
        start = text.find(value[0], start + 1)
    return len(text) if start < 0 else start


def _beginning(value: str, text: str) -> int:
    """Returns where the longest suffix of `text` starts that is a prefix of `value`."""
    start = text.find(value[0], max(0, len(text) - len(value) + 1))
    while start >= 0 and not value.startswith(text[start:]):
        start = text.find(value[0], start + 1)
    return len(text) if start < 0 else start
