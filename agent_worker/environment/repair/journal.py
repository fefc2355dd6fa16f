"""The repair's own history. It lives in memory, so none of its calls outlives the worker."""

from collections.abc import Sequence
from typing import Protocol

from agent_worker.errors import TreadleError
from agent_worker.events import Approval, Event, Live
from agent_worker.history.items import Item
from agent_worker.history.window import Window
from agent_worker.journal import NO_CALLS, Incoming, Starting, Step
from agent_worker.model.protocols import encode_request
from agent_worker.rules import Rules


class Recorder(Protocol):
    """Keeps what people are shown of a repair, and what it is charged."""

    def add_events(self, events: Sequence[Event]) -> None: ...

    def add_request(self, step: Step, events: Sequence[Event]) -> None:
        """Stores an answered request, which `step` holds whole."""

    def show(self, live: Sequence[Live]) -> None: ...


class ScratchJournal:
    """A journal and inbox that hold nothing of the task, and that no person can write to."""

    def __init__(self, recorder: Recorder, rules: Rules) -> None:
        self._recorder = recorder
        self._rules = rules
        self._unread: list[Incoming] = []
        self._events: list[Event] = []

    def send(self, text: str) -> None:
        self._unread.append(Incoming(0, text))

    def unread(self) -> list[Incoming]:
        return list(self._unread)

    def rules(self) -> Rules:
        return self._rules

    def decided(self, key: str) -> Approval | None:
        return None

    def open_window(self, window: Window, cause: str, events: Sequence[Event] = ()) -> None:
        self.add_events(events)

    def add_input(self, window: Window, items: Sequence[Item], read: Sequence[Incoming]) -> None:
        del self._unread[: len(read)]

    def add_step(
        self,
        window: Window,
        step: Step,
        items: Sequence[Item],
        events: Sequence[Event],
        starting: Starting = NO_CALLS,
    ) -> bool:
        self._events += events
        whole = step._replace(request=step.request or encode_request(window))
        self._recorder.add_request(whole, events)
        return False

    def start_calls(self, window: Window, started: Starting) -> None:
        self.add_events(list(started.values()))

    def finish_call(self, window: Window, output: Item, event: Event) -> None:
        self.add_events([event])

    def add_events(self, events: Sequence[Event]) -> None:
        self._events += events
        self._recorder.add_events(events)

    def keep_image(self, data: bytes) -> str:
        raise TreadleError("A repair has no tool that returns an image.")

    def image(self, name: str) -> bytes:
        raise TreadleError("A repair has no tool that returns an image.")

    def recent_events(self) -> list[Event]:
        return list(self._events)

    def show(self, live: Sequence[Live]) -> None:
        self._recorder.show(live)
