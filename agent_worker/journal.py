"""The interfaces that the loop needs from its host: a journal to write and an inbox to read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from agent_worker.events import Approval, CallStarted, Event, Live
from agent_worker.history.items import Item
from agent_worker.history.window import Window
from agent_worker.model.reply import Usage
from agent_worker.rules import Rules

Starting = Mapping[int, CallStarted]
"""Calls that are about to run, by their position in the window."""
NO_CALLS: Starting = {}


class Incoming(NamedTuple):
    id: int
    text: str
    images: Sequence[bytes] = ()
    compact: bool = False
    """True for a /compact request, which has no text."""


class Step(NamedTuple):
    """Records an answered request. It held the window's first `length` items, or was a side one."""

    length: int
    usage: Usage
    seconds: float
    purpose: str = ""
    """Set for a side request. No window holds that, so its bytes are kept in `request`."""
    request: bytes = b""
    cut_short: bool = False
    """The reply stopped before its end. It is paid for, though none of it is kept."""


class Inbox(Protocol):
    def unread(self) -> list[Incoming]:
        """Returns what users have sent that is not in the history yet, oldest first."""

    def rules(self) -> Rules:
        """Returns the thread's rules as they were at the journal's last write."""

    def decided(self, key: str) -> Approval | None:
        """Returns the decision on this call's approval, if one has been made."""


class Journal(Protocol):
    """Stores a turn. Each write is atomic and durable, and adds items after the window's last."""

    def open_window(self, window: Window, cause: str, events: Sequence[Event] = ()) -> None: ...

    def add_input(self, window: Window, items: Sequence[Item], read: Sequence[Incoming]) -> None:
        """Stores items, and takes the messages that they came from out of the inbox."""

    def add_step(
        self,
        window: Window,
        step: Step,
        items: Sequence[Item],
        events: Sequence[Event],
        starting: Starting = NO_CALLS,
    ) -> bool:
        """Stores a reply, and says whether the same write has marked `starting` as started.

        That saves a commit. It must not, if the rules have changed since the last write.
        """

    def start_calls(self, window: Window, started: Starting) -> None:
        """Marks the calls at these positions as started, and stores their events."""

    def finish_call(self, window: Window, output: Item, event: Event) -> None: ...

    def add_events(self, events: Sequence[Event]) -> None: ...

    def keep_image(self, data: bytes) -> str:
        """Stores an image, and returns the name by which an event can show it."""

    def image(self, name: str) -> bytes: ...

    def recent_events(self) -> list[Event]: ...

    def show(self, live: Sequence[Live]) -> None:
        """Replaces the live text, which is not stored. Any thread may call this."""
