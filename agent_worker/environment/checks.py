"""Parses an environment's check commands, and describes their results."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from agent_worker.errors import TreadleError
from agent_worker.workspace.paths import matching

DEFAULT_SECONDS = 1800
MAX_SECONDS = 6 * 3600

_OPTION = r"(?i)[;,]?\s*\b(timeout|paths?|junit)\s*[:=]\s*"
_UNITS = {"s": 1, "m": 60, "h": 3600}


class Check(NamedTuple):
    command: str
    seconds: float = DEFAULT_SECONDS
    paths: Sequence[str] = ()
    junit: Sequence[str] = ()
    """Globs for the JUnit XML files that it writes, from the repository's root."""

    def applies_to(self, changed: Sequence[str]) -> bool:
        return not self.paths or bool(matching(self.paths, changed))


class CheckResult(BaseModel):
    command: str
    outcome: Literal["ok", "failed", "timed_out", "interrupted", "skipped", "not_started"]
    exit_code: int | None = None
    tail: str = ""
    base_fails: bool = False
    """The command fails on the base commit, which need not be for the same reason."""
    base_tail: str = ""
    base_started: bool = True
    """False if the tests cannot start on the base commit."""
    reason: str = ""
    """Why the tests did not start."""
    already_failing: bool = False
    """It fails only for tests that fail on the base too, which is no failure of the change."""
    detail: str = ""
    """Why it counts as failed, where the exit code and the tests do not show that."""

    @property
    def failed(self) -> bool:
        return self.outcome not in ("ok", "skipped", "not_started") and not self.already_failing

    @property
    def verdict(self) -> str:
        if self.outcome == "skipped":
            return "skipped: none of its paths changed"
        if self.outcome == "not_started":
            return f"not tested: {self.reason}"
        if self.already_failing:
            return f"exit {self.exit_code}, for tests that fail on the base too"
        ending = "timed out" if self.outcome == "timed_out" else f"exit {self.exit_code}"
        return f"{ending}: {self.detail}" if self.detail else ending


def read_checks(text: str, seconds: float = DEFAULT_SECONDS) -> list[Check]:
    """Parses one check a line. A comment sets options: `make test  # timeout: 10m, paths: src/`."""
    lines = map(str.strip, text.split("\n"))
    return [_read(line, seconds) for line in lines if line and not line.startswith("#")]


def _read(line: str, seconds: float) -> Check:
    comment = re.search(r"(?i)\s#\s*(?=(timeout|paths?|junit)\s*[:=])", line)
    if comment is None:
        return Check(line, seconds)
    check = Check(line[: comment.start()].rstrip(), seconds)
    parts = re.split(_OPTION, line[comment.end() :])
    for name, value in zip(parts[1::2], parts[2::2], strict=True):
        if name.lower() == "timeout":
            check = check._replace(seconds=_seconds(value.strip()))
        elif name.lower() == "junit":
            check = check._replace(junit=[*check.junit, *_globs(value)])
        else:
            check = check._replace(paths=read_patterns(re.findall(r"""[^\s,"']+""", value)))
    return check


def _globs(text: str) -> list[str]:
    found = re.findall(r""""([^"]+)"|'([^']+)'|([^\s,;"']+)""", text)
    if not found:
        raise TreadleError("junit: names no file. Write one like junit: reports/*.xml.")
    return ["".join(groups) for groups in found]


def read_patterns(typed: Sequence[str]) -> list[str]:
    patterns = [re.sub(r"^\./", "/", each) for each in typed]
    for pattern in patterns:
        try:
            matching([pattern], [])
        except (ValueError, re.error):
            raise TreadleError(f"{pattern} is not a valid .gitignore pattern.") from None
    return patterns


def _seconds(text: str) -> float:
    found = re.fullmatch(
        r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?)?", text.lower()
    )
    seconds = float(found[1]) * _UNITS[(found[2] or "s")[0]] if found else 0
    if not 0 < seconds <= MAX_SECONDS:
        raise TreadleError(f"{text!r} is not a timeout. Write one like 90s or 10m, up to 6h.")
    return seconds
