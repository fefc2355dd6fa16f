"""A thread's requests as the bars of the context pane."""

import math
import statistics
from dataclasses import dataclass
from typing import NamedTuple

from webapp.threads.models import REPAIR, Step, Thread

WIDTH, HEIGHT = 600, 180
MIN_SLOTS, MAX_BARS = 20, 150
MAX_BREAKS = 20
MAX_REQUESTS = 600


class Request(NamedTuple):
    number: int
    tokens: int
    cached: int
    seconds: float
    cause: str

    @property
    def percent(self) -> int:
        return round(100 * self.cached / (self.tokens or 1))


class Bar(NamedTuple):
    request: Request
    x: float
    width: float
    top: float
    cached_top: float
    breaks: bool


@dataclass
class Chart:
    bars: list[Bar]
    ceiling: int
    limit_y: float | None
    """Where compaction sets in, if that is in view."""
    count: int
    skipped: int
    median_seconds: float
    breaks: list[Request]
    """The newest requests that did not extend the one before."""


def chart(thread: Thread) -> Chart | None:
    """Charts only the newest requests, so that a long thread costs no more to draw."""
    steps = Step.objects.filter(turn__thread=thread).exclude(cause=REPAIR).order_by("-pk")
    rows = list(
        steps.values_list("input_tokens", "cached_tokens", "seconds", "cause")[:MAX_REQUESTS]
    )
    skipped = steps.count() - len(rows) if len(rows) == MAX_REQUESTS else 0
    requests = [Request(number, *row) for number, row in enumerate(reversed(rows), skipped + 1)]
    if not requests:
        return None
    limit, largest = thread.model.compaction_limit, max(each.tokens for each in requests)
    ceiling = max(largest, limit if largest > limit / 2 else 1)

    def y(tokens: int) -> float:
        return round(HEIGHT * (1 - min(tokens, ceiling) / ceiling), 1)

    # In a long thread, a bar stands for the largest of several requests.
    size = math.ceil(len(requests) / MAX_BARS)
    groups = [requests[start : start + size] for start in range(0, len(requests), size)]
    slot = WIDTH / max(len(groups), MIN_SLOTS)
    breaks = [each for each in requests if each.cause not in ("", "first")]
    broken = {(each.number - skipped - 1) // size for each in breaks}
    bars = []
    for index, group in enumerate(groups):
        shown = max(group, key=lambda each: each.tokens)
        x, width = round(index * slot, 2), round(slot * 0.8, 2)
        bars.append(Bar(shown, x, width, y(shown.tokens), y(shown.cached), index in broken))
    median = statistics.median(each.seconds for each in requests)
    limit_y = y(limit) if limit <= ceiling else None
    return Chart(
        bars, ceiling, limit_y, skipped + len(requests), skipped, median, breaks[-MAX_BREAKS:]
    )
