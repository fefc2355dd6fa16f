"""A transcript for review: the task page's own entries, with flags and notes beside them."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_worker import events
from webapp.oversight.models import Flag, Note
from webapp.threads import record
from webapp.threads.models import Thread
from webapp.threads.render import transcript

EVENTS_PER_PAGE = 300
# So that a call which spans two pages is whole on both.
OVERLAP = 50
_FROM_THE_MODEL = (events.AgentMessage, events.Thought, events.WebSearch, events.CallFinished)


@dataclass
class Passage:
    numbers: list[int]
    html: str
    from_model: bool
    flags: list[Flag]
    notes: list[Note]


def bounds(thread: Thread, event: int) -> range:
    """Returns the numbers of the events on the page that has this one."""
    before = (max(1, min(event, thread.last_event)) - 1) // EVENTS_PER_PAGE * EVENTS_PER_PAGE
    return range(before + 1, min(before + EVENTS_PER_PAGE, thread.last_event) + 1)


def passages(
    thread: Thread, page: range, flags: Sequence[Flag], notes: Sequence[Note]
) -> list[Passage]:
    after = max(0, page.start - 1 - OVERLAP)
    groups: dict[str, list[tuple[int, events.Event]]] = {}
    for number, event in record.read_events(thread, after, page.stop + OVERLAP - after):
        groups.setdefault(transcript.entry_id(number, event), []).append((number, event))
    found = []
    for group in groups.values():
        numbers, last = [number for number, _ in group], group[-1][1]
        if any(number in page for number in numbers):
            passage = Passage(
                numbers,
                transcript.entries(group)[-1]["html"],
                isinstance(last, _FROM_THE_MODEL) and getattr(last, "tool", "") != "script",
                [flag for flag in flags if flag.event in numbers],
                [note for note in notes if note.event in numbers],
            )
            found.append(passage)
    return found
