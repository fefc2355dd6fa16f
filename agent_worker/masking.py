"""Replaces known secrets with named placeholders."""

import re
from collections.abc import Iterable

# Anything shorter would turn up in ordinary code.
SHORTEST_SECRET = 8


class Masker:
    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        """`secrets` are pairs of name and value."""
        self._names = {value: name for name, value in secrets if len(value) >= SHORTEST_SECRET}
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
        held = (n for value in self._names for n in range(len(value)) if text.endswith(value[:n]))
        safe = len(text) - max(held, default=0)
        return text[:safe], text[safe:]
