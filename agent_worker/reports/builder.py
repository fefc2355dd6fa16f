"""Makes a Report of what untrusted code wrote: masked, bounded, and the same in every sandbox."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from posixpath import normpath

from agent_worker.lib.masking import Masker
from agent_worker.lib.text import replace_surrogates
from agent_worker.reports.results import Case, LoadError, Report, Status
from agent_worker.sandbox.protocol import WORKSPACE

MAX_CASES = 100_000
MAX_CHARACTERS = 100_000_000
"""In all names and messages. A short report can repeat one long name for each of its tests."""
MAX_LOAD_ERRORS = 1000
MAX_MESSAGES = 1000
MAX_SUBTESTS = 50
LONGEST_NAME = 400
LONGEST_MESSAGE = 2000
_LONGEST_READ = 7000
"""Less than the hooks keep, so that a secret which they cut in two is seen to be unfinished."""

STOPPED_EARLY = "the runner stopped before its last test"
UNREADABLE = "a report could not be read"

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# With those that break a line, or turn the text after them around.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ADDRESS = re.compile(
    r"(?<= at )0x[0-9a-f]{6,}|\b0x[0-9a-f]{10,12}\b|(?<=\w@)[0-9a-f]{6,8}\b(?![.-])"
)
_IN_WORKSPACE = re.compile(rf"(?<![\w.-]){WORKSPACE}/")
_TEMPORARY = re.compile(r"(?<![\w.])/tmp/(pytest-of-\w+/pytest-\d+|[\w.-]{6,})")


class Full(Exception):
    """The report has as many cases, or as much text, as it may."""


class Builder:
    def __init__(self, masker: Masker) -> None:
        self.has_results = False
        """Whether any runner was heard from, even with no tests."""
        self._masker = masker
        self._cases: dict[str, Case] = {}
        self._load_errors: dict[str, LoadError] = {}
        self._repeats: Counter[str] = Counter()
        self._messages = self._characters = 0
        self._cut_short = ""

    def __len__(self) -> int:
        return len(self._cases)

    def add(
        self,
        name: str,
        status: Status,
        file: str = "",
        message: str = "",
        parts: Iterable[str] = (),
    ) -> None:
        """Adds a test. The second of one name gets `(2)` after it."""
        self.has_results = True
        if len(self._cases) >= MAX_CASES:
            raise Full
        unique = name = self._name(name)
        while unique in self._cases:
            self._repeats[name] += 1
            unique = f"{name} ({self._repeats[name] + 1})"
        failed = status == "failed"
        self._cases[unique] = Case(
            id=unique,
            status=status,
            file=self._file(file),
            message=self._message(message) if failed else "",
            failed_subtests=self._subtests(parts) if failed else (),
        )

    def add_load_error(self, name: str, prefix: str, file: str = "", message: str = "") -> None:
        self.has_results = True
        name = self._name(name)
        if len(self._load_errors) >= MAX_LOAD_ERRORS:
            self.cut_short(f"more than {MAX_LOAD_ERRORS:,} files did not load")
        elif name not in self._load_errors:
            self._load_errors[name] = LoadError(
                name=name,
                prefix=self._name(prefix),
                file=self._file(file),
                message=self._message(message),
            )

    def cut_short(self, why: str) -> None:
        """Notes that tests may be missing. The first reason stands, and none quotes a runner."""
        self._cut_short = self._cut_short or why

    def report(self) -> Report | None:
        if not self.has_results:
            return None
        cases, errors = tuple(self._cases.values()), tuple(self._load_errors.values())
        return Report(cases=cases, load_errors=errors, cut_short=self._cut_short)

    def _name(self, text: str) -> str:
        text = self._clean(text).replace("\n", " ").replace("\t", " ")
        text = _TEMPORARY.sub("/tmp/…", _ADDRESS.sub("…", text))
        if len(text) <= LONGEST_NAME:
            return text
        return f"{text[: LONGEST_NAME - 13]}…{_digest(text)}"

    def _file(self, path: str) -> str:
        if len(path) > LONGEST_NAME:
            return ""
        path = normpath(path).removeprefix(f"{WORKSPACE}/")
        outside = path.split("/")[0] in ("", ".", "..")
        return "" if outside or self._clean(path) != path else path

    def _message(self, text: str) -> str:
        self._messages += 1
        return self._clean(text).strip()[:LONGEST_MESSAGE] if self._messages <= MAX_MESSAGES else ""

    def _subtests(self, parts: Iterable[str]) -> tuple[str, ...]:
        names = sorted(set(map(self._name, parts)))
        if rest := names[MAX_SUBTESTS:]:
            names[MAX_SUBTESTS:] = [f"{len(rest)} more ({_digest(''.join(rest))})"]
        return tuple(names)

    def _clean(self, text: str) -> str:
        """Masks before and after, as a secret can hold a control character or be split by one."""
        self._characters += len(text) + 50  # So that a flood of empty ones ends too.
        if self._characters > MAX_CHARACTERS:
            raise Full
        mask = self._masker.mask_unfinished if len(text) > _LONGEST_READ else self._masker.mask
        masked = mask(replace_surrogates(text[:_LONGEST_READ]))
        plain = _CONTROLS.sub("", _ESCAPES.sub("", masked))
        return _IN_WORKSPACE.sub("", masked if plain == masked else mask(plain))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
