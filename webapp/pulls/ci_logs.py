"""Finds the part of a CI job's log that says why it failed."""

import re
from collections.abc import Iterable
from itertools import chain

from agent_worker.history.handoff import shorten
from agent_worker.lib.masking import Masker
from agent_worker.tools.output import readable
from webapp.forges.protocol import Job
from webapp.repos.models import Repository

MAX_JOBS = 5
LOG_BYTES_READ = 8 << 20
LOG_CHARACTERS = 12_000
LINE_CHARACTERS = 1000
LINES_BEFORE = 5
LINES_AFTER = 15
GAP = "[...]"

_TIMESTAMP = re.compile(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z ?")
# What the runners of GitHub and Gitea write.
_STEP = re.compile(r"^##\[group\]Run |⭐ Run ")
_FAILED_STEP = re.compile(r"^(##\[error\]|::error[ :])|❌ +Failure - ")
_CLEAN_UP = re.compile(
    r"^(Post job cleanup|Print service container logs|Stop and remove container)"
)
# What test runners and compilers write.
_ERROR = re.compile(
    r"\b(FAIL|FAILED|FAILURES?|ERROR|FATAL|Traceback)\b|(Error|Exception|\berror|\bpanic)[:\[]"
    r"|\berror TS\d|^\s*(not ok|[✗✕●]) "
)


def of_failed(
    repository: Repository, jobs: Iterable[Job], room: int, masker: Masker
) -> dict[str, str]:
    """Reads an excerpt of each failed job's log, by the job's name. Together they fit in `room`."""
    failed = [job for job in jobs if job.state == "failed"][:MAX_JOBS]
    logs: dict[str, str] = {}
    for number, job in enumerate(failed, 1):
        log = repository.forge().log_tail(repository.name, job, LOG_BYTES_READ)
        # Two workflows can each have a job of this name.
        name = f"{job.name} ({number})" if job.name in logs else job.name
        logs[name] = excerpt(log, min(LOG_CHARACTERS, room // len(failed)), masker)
    return logs


def excerpt(log: str, size: int, masker: Masker) -> str:
    """Returns at most `size` characters: the failed step's end, and the errors further up.

    A runner's clean-up and its services' logs, which follow the step, are left out.
    """
    # Masked before any cut, which could leave half a secret.
    text = masker.mask(_TIMESTAMP.sub("", readable(log.encode(errors="replace"))))
    longest = min(LINE_CHARACTERS, size // 4)
    lines = [shorten(line.rstrip("\r"), longest) for line in text.rstrip().split("\n")]
    failed = _matching(_FAILED_STEP, lines)
    first_failed = failed[0] if failed else len(lines)
    clean_up = [at for at in _matching(_CLEAN_UP, lines) if at > first_failed or not failed]
    end = clean_up[0] if clean_up else len(lines)
    if failed:
        end = min(end, max(at for at in failed if at < end) + 1 + LINES_AFTER)
    start = max(_matching(_STEP, lines[:first_failed]), default=0) if failed else 0
    errors = [at for at in sorted({*failed, *_matching(_ERROR, lines)}) if start <= at < end]
    around = (range(max(at - LINES_BEFORE, 0), min(at + LINES_AFTER, end)) for at in errors)

    kept: set[int] = set()
    room = size - _keep(lines, reversed(range(end)), size // 2, kept)
    _keep(lines, chain(chain.from_iterable(around), reversed(range(end))), room, kept)
    parts = []
    for at in sorted(kept):
        if at and at - 1 not in kept:
            parts.append(GAP)
        parts.append(lines[at])
    return "\n".join(parts)


def _matching(pattern: re.Pattern[str], lines: list[str]) -> list[int]:
    return [at for at, line in enumerate(lines) if pattern.search(line)]


def _keep(lines: list[str], wanted: Iterable[int], room: int, kept: set[int]) -> int:
    """Adds the wanted lines to `kept` while they fit, and returns the characters used."""
    used = 0
    for at in wanted:
        if at in kept:
            continue
        cost = len(lines[at]) + 1
        if at - 1 not in kept and at + 1 not in kept:
            cost += len(GAP) + 1
        if used + cost > room:
            break
        used += cost
        kept.add(at)
    return used
