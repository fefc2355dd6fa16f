"""Makes the files that a person's commands change count as that person's edits."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from agent_worker.errors import TreadleError
from webapp.accounts.models import User
from webapp.workers.kept.kept import Kept
from webapp.workers.turn.lease import LeaseLost

QUIET_SECONDS = 2
LONGEST_WAIT_SECONDS = 30


class Edits:
    """Stays inside `Kept.editing` from before a command starts until the terminal is quiet.

    Entering it saves what others have changed, so Enter must wait for that. To hide the wait, it
    is entered at a line's first key, unless the agent's work would then seem to be the person's.
    """

    def __init__(self, kept: Kept, user: User, wake: Callable[[], None]) -> None:
        self._kept, self._user, self._wake = kept, user, wake
        self._block = ExitStack()
        self._deciding = threading.Lock()
        self._entered = threading.Event()
        self._wanted_until = 0.0
        self._waiting = False

    def before(self, keys: bytes) -> None:
        """Returns once the keys may be typed. The other methods belong to another thread."""
        may_run = b"\r" in keys or b"\n" in keys
        if may_run or not self._kept.agent_is_working:
            with self._deciding:
                self._wanted_until, self._waiting = time.monotonic() + QUIET_SECONDS, may_run
            if not self._entered.is_set():
                self._wake()
        if may_run:
            self._entered.wait(LONGEST_WAIT_SECONDS)
            self._wanted_until, self._waiting = time.monotonic() + QUIET_SECONDS, False

    def keep_up(self, *, running: bool, ended: bool) -> None:
        """Enters, saves or leaves. Raises TreadleError if the changes cannot be saved."""
        with self._deciding:
            if running or ended:
                self._wanted_until = time.monotonic() + QUIET_SECONDS
            wanted = self._waiting or time.monotonic() < self._wanted_until
            if not wanted:
                self._entered.clear()
        if not wanted:
            self._block.close()
            return
        if not self._entered.is_set():
            self._block.enter_context(self._kept.editing(self._user))
            self._entered.set()
        if ended and not self._kept.ended.is_set():
            with suppress(LeaseLost):
                self._kept.save()

    def close(self) -> None:
        """Saves a last time. A failure is in the transcript already."""
        was_entered = self._entered.is_set()
        self._entered.set()
        with suppress(TreadleError):
            self._block.close()
        if not was_entered:  # A job in the background may have changed files.
            self._kept.try_to_save()
