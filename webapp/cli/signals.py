"""Notes Ctrl-C and the like, so that a command can end in good order."""

import signal
from collections.abc import Callable
from types import FrameType

_held: list[int] = []


def catch_signals(hurry: Callable[[], None]) -> list[int]:
    """Returns a list that collects signals. From the second one on, it calls `hurry`."""
    signals: list[int] = []
    _collect(signals, hurry)
    signals[:0] = _held
    _held.clear()
    return signals


def hold_signals() -> None:
    """Keeps a signal for `catch_signals`, so that Ctrl-C stops a task that is not yet followed."""

    def give_up() -> None:
        raise KeyboardInterrupt

    _collect(_held, give_up)


def _collect(signals: list[int], hurry: Callable[[], None]) -> None:
    def note(number: int, _: FrameType | None) -> None:
        signals.append(number)
        if signals[1:]:
            hurry()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, note)
