"""Turns a file into the text that a person edits, and their text back into the file."""

import re
from collections import Counter, defaultdict, deque
from typing import NamedTuple

from agent_worker.errors import TreadleError
from agent_worker.lib.masking import Masker

_BOM = "\ufeff"
_ENDING = re.compile(r"(\r\n|\r|\n)")
_PLACEHOLDER = re.compile(r"\[secret: [^\]\n]*\]")


class _Line(NamedTuple):
    shown: str
    real: str
    ending: str
    secrets: tuple[tuple[str, str], ...]
    """Each placeholder in the line, with the text that it stands for."""


class EditableText:
    def __init__(self, content: str, masker: Masker) -> None:
        self._masker = masker
        self._bom = _BOM if content.startswith(_BOM) else ""
        self._lines = _split(content.removeprefix(_BOM), masker)
        self.shown = "\n".join(line.shown for line in self._lines)

    def restore(self, edited: str) -> str:
        """Returns the file's new content. Lines that were not edited stay exactly as they were."""
        edited = _ENDING.sub("\n", edited.removeprefix(self._bom))
        if edited and self.shown.endswith("\n") and not edited.endswith("\n"):
            edited += "\n"
        name = self._masker.secret_in(edited.encode())
        if name and not self._masker.secret_in(self.shown.encode()):
            raise TreadleError(f"The text holds the secret {name}. Read it from a variable.")
        wanted = edited.split("\n")
        kept, replaced = _match(self._lines, wanted)
        self._refuse_mixed_up(wanted)
        spare = [secret for line in replaced for secret in line.secrets]
        counts = Counter(line.ending for line in self._lines if line.ending)
        usual = max(counts, key=counts.__getitem__, default="\n")
        pieces = []
        for text, line in zip(wanted, kept, strict=True):
            pieces += [line.real if line else self._unmasked(text, spare)]
            pieces += [(line and line.ending) or usual]
        return self._bom + "".join(pieces[:-1])

    def _refuse_mixed_up(self, wanted: list[str]) -> None:
        """Refuses to drop one of several lines that look alike, but hide different texts."""
        reals, counts = defaultdict(list), Counter(wanted)
        for line in self._lines:
            reals[line.shown].append(line.real)
        for shown, texts in reals.items():
            if len(set(texts)) > 1 and 0 < counts[shown] < len(texts):
                raise _unclear(_PLACEHOLDER.findall(shown)[0])

    def _unmasked(self, text: str, spare: list[tuple[str, str]]) -> str:
        """Gives each placeholder in an edited line a secret from a line that has gone."""

        def real(match: re.Match[str]) -> str:
            candidates = {each for each in spare if each[0] == match[0]}
            if len(candidates) == 1:
                spare.remove(found := candidates.pop())
                return found[1]
            has_lost_one = any(shown != secret for shown, secret in spare)
            if candidates or has_lost_one or self._masker.placeholder_in(match[0]):
                raise _unclear(match[0])
            return match[0]

        return _PLACEHOLDER.sub(real, text)


def _unclear(placeholder: str) -> TreadleError:
    return TreadleError(
        f"{placeholder} only stands for a secret, and Treadle cannot tell which text belongs "
        "there. Leave each placeholder as it was, or remove it."
    )


def _split(content: str, masker: Masker) -> list[_Line]:
    """Splits it into lines as they are shown. A secret of several lines takes only one."""
    lines = [_Line("", "", "", ())]

    def extend(shown: str, real: str, secrets: list[tuple[str, str]]) -> None:
        last = lines[-1]
        lines[-1] = _Line(last.shown + shown, last.real + real, "", (*last.secrets, *secrets))

    for shown, real in masker.pieces(content):
        if shown != real:
            extend(shown, real, [(shown, real)])
            continue
        parts = _ENDING.split(real)
        for text, ending in zip(parts[::2], [*parts[1::2], ""], strict=True):
            # A file may hold a placeholder as plain text, which stands for itself.
            extend(text, text, [(each, each) for each in _PLACEHOLDER.findall(text)])
            if ending:
                lines[-1:] = [lines[-1]._replace(ending=ending), _Line("", "", "", ())]
    return lines


def _same_at_start(one: list[str], other: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _match(old: list[_Line], new: list[str]) -> tuple[list[_Line | None], list[_Line]]:
    """Returns the old line, if any, that each new one is, and the old lines that are left over."""
    shown = [line.shown for line in old]
    start = _same_at_start(shown, new)
    end = _same_at_start(shown[start:][::-1], new[start:][::-1])
    between: dict[str, deque[_Line]] = defaultdict(deque)
    for line in old[start : len(old) - end]:
        between[line.shown].append(line)
    found = [
        between[text].popleft() if between[text] else None for text in new[start : len(new) - end]
    ]
    left_over = [line for lines in between.values() for line in lines]
    return [*old[:start], *found, *old[len(old) - end :]], left_over
