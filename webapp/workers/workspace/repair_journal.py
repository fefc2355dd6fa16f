"""Stores a repair in its task's thread, apart from the task's own calls and history."""

from collections.abc import Sequence
from itertools import islice, takewhile

from agent_worker.events import (
    CallFinished,
    CallStarted,
    Event,
    HostSeen,
    InRepair,
    Live,
    Repair,
    RepairStep,
    TurnEnded,
)
from agent_worker.history.window import RequestConfig, Window
from agent_worker.journal import Step
from agent_worker.rules import Rules
from webapp.threads.models import REPAIR, Thread
from webapp.threads.record import newest_first
from webapp.workers.turn.context import TurnContext
from webapp.workers.turn.journal import DatabaseJournal

_RECENT_EVENTS = 200


class RepairJournal(DatabaseJournal):
    """Wraps each event in a `RepairStep`, which nothing that reads the task's calls looks into."""

    def __init__(self, context: TurnContext, key: str) -> None:
        super().__init__(context.lease, context.stop)
        self._repair = key
        self.refused: set[str] = set()
        """The blocked hosts that an admin could allow."""

    def rules(self) -> Rules:
        """Returns the defaults. What people allowed the task is not allowed here."""
        return Rules()

    def add_request(self, step: Step, events: Sequence[Event]) -> None:
        nowhere = Window(0, RequestConfig("", {}))
        self.add_step(nowhere, step._replace(purpose=REPAIR, length=0), [], self._wrapped(events))

    def add_events(self, events: Sequence[Event]) -> None:
        super().add_events(self._wrapped(events))

    def add_aside(self, event: Event) -> None:
        if isinstance(event, HostSeen) and not event.allowed:
            self.refused.add(event.host)
        for each in self._wrapped([event]):
            super().add_aside(each)

    def show(self, live: Sequence[Live]) -> None:
        """Shows only what it waits for. Streamed text would look like the task's own."""
        if waits := [each for each in live if each.kind == "waiting"]:
            super().show(waits)
        elif self._live:
            super().show([])

    def _wrapped(self, events: Sequence[Event]) -> list[Event]:
        shown = (each for each in events if isinstance(each, InRepair))
        return [RepairStep(repair=self._repair, event=each) for each in shown]


def repairs_of_turn(thread: Thread) -> list[Repair]:
    """Returns each repair that the running turn has begun, as it last stood."""
    events = takewhile(lambda each: not isinstance(each, TurnEnded), newest_first(thread))
    found = [each for each in events if isinstance(each, Repair)]
    return list({each.key: each for each in reversed(found)}.values())


def end_lost_repair(thread: Thread) -> list[Event]:
    """Returns the events that end a repair which was cut off, as by the loss of its worker."""
    ours = _recent(thread)
    if not ours:
        return []
    key = ours[0].key if isinstance(ours[0], Repair) else ours[0].repair
    if any(isinstance(e, Repair) and e.key == key and e.state != "running" for e in ours):
        return []
    return [*end_open_calls(thread, key), Repair(key=key, state="interrupted")]


def end_open_calls(thread: Thread, key: str) -> list[Event]:
    """Returns an end for each call of this repair that has only begun."""
    ours = reversed(_recent(thread))
    steps = [each.event for each in ours if isinstance(each, RepairStep) and each.repair == key]
    calls = {each.key: each for each in steps if isinstance(each, CallStarted | CallFinished)}
    cut_off = [
        CallFinished(**each.model_dump(exclude={"type"}), outcome="interrupted", output="")
        for each in calls.values()
        if isinstance(each, CallStarted)
    ]
    return [RepairStep(repair=key, event=each) for each in cut_off]


def _recent(thread: Thread) -> list[Repair | RepairStep]:
    recent = islice(newest_first(thread), _RECENT_EVENTS)
    return [each for each in recent if isinstance(each, Repair | RepairStep)]
