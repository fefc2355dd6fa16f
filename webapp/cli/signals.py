"""Notes Ctrl-C and the like, so that a command can end in good order."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

_STOPPING = b"\nWaiting for the server, to stop the task. Another Ctrl-C may leave it running.\n"
_held: list[int] = []


def catch_signals(hurry: Callable[[], None]) -> list[int]:
    """Returns a list that collects signals. From the second one on, it calls `hurry`."""
    signals: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        signals.append(number)
        if signals[1:]:
            hurry()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, note)
    signals[:0] = _held
    _held.clear()
    return signals


def hold_ctrl_c() -> None:
    """Keeps one Ctrl-C for `catch_signals`, so that it stops a task that is not yet followed.

    Other signals stop no task, so they still end the command at once.
    """

    def hold(number: int, _: FrameType | None) -> None:
        if _held:
            raise KeyboardInterrupt
        _held.append(number)
        with suppress(OSError):
            os.write(2, _STOPPING)

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, hold)
