"""Notices a model that goes round in circles, warns it, and then ends its turn."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from agent_worker.events import Approval, CallFinished, Event, TurnEnded, UserMessage
from agent_worker.limits import LimitReached

REMEMBERED_CALLS = 100
# A model that polls this quickly, this often and with no news is told to wait longer.
SHORT_WAIT_SECONDS = 5
MAX_SHORT_WAITS = 100


class Stuck(LimitReached):
    pass


class Allowance(NamedTuple):
    warn_at: int
    stop_at: int


FAILING = Allowance(warn_at=3, stop_at=6)
SUCCEEDING = Allowance(warn_at=5, stop_at=10)

# What differs from run to run though nothing has changed. Counts, as in "4 failed", are kept.
_NOISE = re.compile(
    r"""\b(?=[\da-fps])(?:
        (?:\d++m)?\d++(?:\.\d++)?\ ?(?:[mµun]?s|secs?|(?:milli)?seconds?)\b  # 0.42s, 0m1.5s
      | (?:\d\dT)?\d\d?:\d\d:\d\d(?:[.,]\d++)?                              # 12:00:01.5
      | (?:0x|(?=[a-f]*+\d))[\da-f]{7,}+\b                                  # Addresses and ids
      | (?:chunk[\ _]id|pid|seed|duration_ms)[\ :="]{1,4}[\w.-]++
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_SESSION = re.compile(r"session \d+$")
_SLEEP = re.compile(r"""\bsleep[ (]+["']?(?:(\d*\.?\d+)|\$)""")


class Fingerprint:
    """Stands for a call with its result. Two are equal if their outputs differ only in noise."""

    def __init__(self, call: CallFinished, images: Sequence[bytes]) -> None:
        self.failed = call.outcome != "ok"
        self.allowance = FAILING if self.failed else SUCCEEDING
        title = _SESSION.sub("", call.title) if call.tool == "write_stdin" else call.title
        ending = (call.outcome, call.exit_code, *images)
        self._digest = hash((call.tool, title, call.patch, str(call.plan), ending))
        self._output = call.output

    def __hash__(self) -> int:
        return self._digest

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Fingerprint) or self._digest != other._digest:
            return False
        return self._output == other._output or self._without_noise == other._without_noise

    @cached_property
    def _without_noise(self) -> int:
        """Hashes the output without its noise. That is slow, so only a repeated call needs it."""
        return hash(_NOISE.sub("", self._output))


class Repeats:
    """Counts how often each call has had the same result since the model last did something new.

    That covers one repeated call and cycles in any order. It reads the calls' events, which
    outlast a compaction and let a later claim of the turn take up the count.
    """

    def __init__(self) -> None:
        self._known: dict[Fingerprint, None] = {}
        """The latest distinct calls, oldest first."""
        self._counts: Counter[Fingerprint] = Counter()
        self._short_waits = 0
        """How many there have been since the last call or result that was new."""
        self._same_reply: set[Fingerprint] = set()
        self._next_key = ""

    def clear(self) -> None:
        self._known.clear()
        self._counts.clear()

    def recall(self, events: Iterable[Event]) -> None:
        """Counts the stored calls since a person last spoke, or the agent last answered."""
        calls: list[CallFinished] = []
        for event in events:
            match event:
                case UserMessage() | TurnEnded() | CallFinished(tool="check"):
                    calls = []
                case Approval() if event.message:
                    calls = []
                case CallFinished() if event.tool not in ("script", "reproduction"):
                    calls.append(event)
        for call in calls:
            self.note(call, [call.image.encode()] if call.image else [])

    def note(self, call: CallFinished, images: Sequence[bytes] = ()) -> str:
        """Counts a finished call, and returns any warning that the model should get with it."""
        seen = Fingerprint(call, images)
        if self._is_duplicate_in_reply(call, seen) or call.outcome == "interrupted":
            return ""
        if seen not in self._known:
            self._learn(seen, is_progress=not (seen.failed or call.plan))
        if self._is_polling(call):  # Time has passed, so it makes sense to look at anything again.
            self._counts.clear()
            return ""
        self._counts[seen] += 1
        if (count := self._counts[seen]) < seen.allowance.warn_at:
            return ""
        how = "failed in the same way" if seen.failed else "given the same result"
        return (
            f"This exact call has now {how} {count} times, with no progress in between. "
            "Change your approach, or say what blocks you. If you are waiting for something, "
            f"sleep for at least {2 * SHORT_WAIT_SECONDS} seconds before each check. "
            f"At {seen.allowance.stop_at} times the turn ends.\n"
        )

    def check(self) -> None:
        """Raises Stuck if the warnings have not helped."""
        for seen, count in self._counts.items():
            if count >= seen.allowance.stop_at:
                what = "the same failing call" if seen.failed else "the same call"
                raise Stuck(
                    f"The model was stuck in a loop: it made {what} {count} times with the same "
                    "result, so the turn was ended. Its work is kept. Give it a hint, or go on "
                    "with another model."
                )

    def _is_polling(self, call: CallFinished) -> bool:
        if not _waited(call):
            return False
        if round(call.seconds) >= SHORT_WAIT_SECONDS:
            return True
        self._short_waits += 1
        return self._short_waits <= MAX_SHORT_WAITS

    def _learn(self, seen: Fingerprint, *, is_progress: bool) -> None:
        self._short_waits = 0
        if is_progress:
            self._counts.clear()
        elif seen.failed:  # A new failure is news, but no reason to retry an old one.
            self._counts = Counter({each: n for each, n in self._counts.items() if each.failed})
        self._known[seen] = None
        if len(self._known) > REMEMBERED_CALLS:
            oldest = next(iter(self._known))
            del self._known[oldest], self._counts[oldest]

    def _is_duplicate_in_reply(self, call: CallFinished, seen: Fingerprint) -> bool:
        """Says whether this reply had the call already. The model could not be warned between."""
        if call.key != self._next_key:
            self._same_reply.clear()
        window, _, position = call.key.partition("-")  # A reply's calls are next to each other.
        self._next_key = f"{window}-{int(position) + 1}"
        is_duplicate = seen in self._same_reply
        self._same_reply.add(seen)
        return is_duplicate


def _waited(call: CallFinished) -> bool:
    """Says whether the call waited for a session that is still running, or really slept."""
    if call.tool == "write_stdin":
        is_running = call.outcome == "ok" and call.exit_code is None
        return is_running and call.title.startswith("wait for")
    if call.outcome == "timed_out" or not (sleep := _SLEEP.search(call.title)):
        return False
    return 0 < min(float(sleep[1] or 1), 1) <= call.seconds
