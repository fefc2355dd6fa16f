"""Makes the transcript's entries from a terminal's output and its shell's reports."""

import re
import time
from collections.abc import Callable
from uuid import uuid4

from agent_worker.events import TerminalCommand
from agent_worker.lib.masking import Masker
from agent_worker.terminal.lines import Lines

LONGEST_COMMAND = 10_000
UNREPORTED = "(the shell did not report this command)"

_REPORT = re.compile(r"(command|prompt);(\d{1,3});(?: *(\d+)[ *] )?(.*)", re.DOTALL)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Recorder:
    def __init__(
        self, author: str, masker: Masker, columns: int, emit: Callable[[TerminalCommand], None]
    ) -> None:
        """Records the commands of one terminal.

        `emit` gets each command as it starts, and again as it ends.
        """
        self._author, self._masker, self._emit = author, masker, emit
        self._lines = Lines(masker, columns)
        self._running: TerminalCommand | None = None
        self._began = 0.0
        self._history_number: str | None = None

    def resize(self, columns: int) -> None:
        self._lines.columns = columns

    def note_keys(self, keys: bytes) -> None:
        """Counts the presses of Enter. No key is kept, since it could be part of a password."""
        self._lines.enters += keys.count(b"\r") + keys.count(b"\n")

    def feed(self, text: str) -> None:
        self._lines.feed(text)

    def take_report(self, report: str) -> None:
        if not (found := _REPORT.fullmatch(report)):
            return
        kind, code, number, command = found.groups()
        if kind == "prompt":
            self.finish(int(code))
            return
        if number in (None, self._history_number):  # The history is off.
            shown = [] if self._running else self._lines.entered
            command = "\n".join(shown) or UNREPORTED
        self._history_number = number
        if self._running:  # Of several pasted commands, only the last is followed by a prompt.
            self.finish(int(code))
        self._start(command)

    def so_far(self) -> TerminalCommand | None:
        """Returns the running command, with what it has shown until now."""
        if not self._running:
            return None
        shown = {"output": self._lines.text(), "entered": list(self._lines.entered)}
        return self._running.model_copy(update=shown)

    def finish(self, exit_code: int | None) -> None:
        """Ends the running command. Without an exit code, the terminal closed before its end."""
        if not self._running and len(self._lines.entered) > 1:
            # Something other than the shell has been reading lines.
            self._running, self._began = self._entry(UNREPORTED), time.monotonic()
            self._emit(self._running)
        if ended := self.so_far():
            ended.exit_code, ended.seconds = exit_code, time.monotonic() - self._began
            ended.outcome = "interrupted" if exit_code is None else "failed" if exit_code else "ok"
            self._emit(ended)
        self._running, self._lines = None, Lines(self._masker, self._lines.columns)

    def _start(self, command: str) -> None:
        text = _CONTROLS.sub("?", self._masker.mask(command.replace("\x1e", "\n"))).strip()
        if len(text) > LONGEST_COMMAND:
            text = f"{text[:LONGEST_COMMAND]}\n[... the rest of this command was cut ...]"
        self._running, self._began = self._entry(text), time.monotonic()
        self._lines = Lines(self._masker, self._lines.columns)
        self._emit(self._running)

    def _entry(self, title: str) -> TerminalCommand:
        return TerminalCommand(key=uuid4().hex[:16], author=self._author, title=title)
