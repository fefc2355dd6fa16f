"""What the loop needs from whoever runs it: somewhere to write, and somewhere to read."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from agent_worker.events import CallStarted, Event, Live
from agent_worker.history import Window
from agent_worker.items import Item
from agent_worker.responses.stream import Reply


class Incoming(NamedTuple):
    id: int
    text: str


class Inbox(Protocol):
    def unread(self) -> list[Incoming]:
        """People's messages that are not in the history yet, oldest first."""


class Journal(Protocol):
    """Each write is atomic, and stored when it returns. Items go after the window's last."""

    def open_window(self, window: Window, cause: str) -> None: ...

    def add_input(self, window: Window, items: Sequence[Item], read: Sequence[Incoming]) -> None:
        """Store items, and take the messages that they came from out of the inbox."""

    def add_reply(self, window: Window, reply: Reply, events: Sequence[Event]) -> None: ...

    def start_call(self, window: Window, position: int, event: CallStarted) -> None: ...

    def finish_call(self, window: Window, output: Item, event: Event) -> None: ...

    def add_events(self, events: Sequence[Event]) -> None: ...

    def show(self, live: Sequence[Live]) -> None:
        """Replace the live text. Not stored, and safe to call from any thread."""
