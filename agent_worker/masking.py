"""Replaces known secrets with named placeholders."""

import base64
import re
from collections.abc import Iterable
from urllib.parse import quote

# Anything shorter would turn up in ordinary code.
SHORTEST_SECRET = 8


def spellings(value: str) -> list[str]:
    """The forms in which programs write a secret down: in a URL, in base64, or a line at a time."""
    escaped = quote(value, safe="")
    forms = [value, escaped, re.sub("%..", lambda code: code[0].lower(), escaped)]
    for before in range(3):  # Base64 depends on where in its groups of three the value begins.
        encoded = base64.b64encode(b" " * before + value.encode()).decode()
        forms.append(encoded[(0, 2, 3)[before] : (before + len(value.encode())) * 8 // 6])
    lines = [line.strip() for line in value.split("\n") if not line.startswith("-----")]
    return list(dict.fromkeys(forms + [line for line in lines if len(line) >= 20]))


class Masker:
    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        """`secrets` are pairs of name and value."""
        usable = [(name, value) for name, value in secrets if len(value) >= SHORTEST_SECRET]
        self._names = {form: name for name, value in usable for form in spellings(value)}
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def mask(self, text: str) -> str:
        return self._pattern.sub(lambda match: f"[secret: {self._names[match[0]]}]", text)

    def secret_in(self, data: bytes) -> str | None:
        """The name of one that it holds."""
        return next((name for value, name in self._names.items() if value.encode() in data), None)

    def placeholder_in(self, text: str) -> str | None:
        placeholders = (f"[secret: {name}]" for name in self._names.values())
        return next((each for each in placeholders if each in text), None)

    def mask_unfinished(self, text: str) -> str:
        """Mask text that is still arriving, holding back an end that could become a secret."""
        return self.split_unfinished(text)[0]

    def split_unfinished(self, text: str) -> tuple[str, str]:
        """The masked text that is safe to show, and the end that was held back."""
        text = self.mask(text)
        safe = min((_beginning(value, text) for value in self._names), default=len(text))
        return text[:safe], text[safe:]


def _beginning(value: str, text: str) -> int:
    """Where the longest end of `text` starts with which `value` begins."""
    start = text.find(value[0], max(0, len(text) - len(value) + 1))
    while start >= 0 and not value.startswith(text[start:]):
        start = text.find(value[0], start + 1)
    return len(text) if start < 0 else start
