"""One person's terminal. It outlives a connection for a minute, so that a reload loses nothing."""

import logging
import posixpath
import queue
import secrets
import threading
import time
from contextlib import suppress
from typing import Any, Self

from django.db import connection

from agent_worker.errors import TreadleError
from agent_worker.events import TerminalCommand
from agent_worker.lib.masking import Masker
from agent_worker.sandbox.protocol import WORKSPACE
from agent_worker.terminal.escapes import for_replay
from agent_worker.terminal.mask import StreamMask
from agent_worker.terminal.recorder import Recorder
from agent_worker.terminal.shell import Shell, Size
from webapp.accounts.models import User
from webapp.lib.db.connections import release_connection, retry_on_outage
from webapp.relay.stream import RelayError, Stream
from webapp.threads.environment import task_environment
from webapp.threads.models import Thread
from webapp.workers.kept.kept import Kept
from webapp.workers.terminals import history
from webapp.workers.terminals.edits import Edits

log = logging.getLogger(__name__)

LINGER_SECONDS = 60
IDLE_SECONDS = 30 * 60
PROGRESS_SECONDS = 30
TICK_SECONDS = 0.5
REPLAYED_CHARACTERS = 100_000
CHARACTERS_A_SECOND = 1_000_000
"""Output is slowed to this and to half a core, since masking it takes time from turns."""

MOVED = "This terminal was opened in another tab."
IDLE = "The terminal closed after 30 minutes with no keys and no output."
RESTARTED = "The sandbox was restarted, as it is when the task's mode changes."
UNRECORDED = "The terminal closed, since its commands could not be recorded."

_News = queue.SimpleQueue[TerminalCommand | None]

terminals: list["Terminal"] = []
"""Those of this process, until their last command and edits are stored."""


class Terminal:
    def __init__(self, kept: Kept, user: User, shell: Shell, masker: Masker, news: _News) -> None:
        self.id, self.kept, self.user = secrets.token_hex(8), kept, user
        self.ended = threading.Event()
        self._reason = ""
        self._stream: Stream | None = None
        self._sending = threading.RLock()
        self._recent = ""
        self._active_at = self._left_at = time.monotonic()
        self._news = news
        self._stored: tuple[float, TerminalCommand | None] = (0, None)
        self._problem = ""
        self._edits = Edits(kept, user, lambda: self._news.put(None))
        self._masker, self._shell = masker, shell
        self._run_id = kept.sandbox.run_id

    @classmethod
    def open(cls, kept: Kept, user: User, size: Size) -> Self:
        """Starts a shell in the sandbox, and the threads that pass on and record its output."""
        masker, news = Masker(kept.masker.known), _News()
        thread = Thread.objects.get(pk=kept.thread.pk)
        given = {} if thread.is_on_a_fork else task_environment(thread).agent_secrets
        mask = StreamMask(masker, Masker(given.items()))
        recorder = Recorder(user.display_name, masker, size.columns, news.put)
        folder = posixpath.join(WORKSPACE, thread.rules.folder)
        shell = Shell.start(kept.sandbox, folder, size, mask, recorder)
        terminal = cls(kept, user, shell, masker, news)
        terminals.append(terminal)
        for work in (terminal._pass_output, terminal._keep_record):
            threading.Thread(target=work, daemon=True).start()
        return terminal

    def attach(self, stream: Stream) -> None:
        """Sends the recent output to the stream, and all further output only there."""
        if earlier := self._stream:
            earlier.close(MOVED)  # This also wakes a send that waits for it.
        with self._sending:
            self._stream = stream
            self._send({"terminal": self.id, "output": for_replay(self._recent)})
            if self.ended.is_set():
                self._say_ended()

    def detach(self, stream: Stream) -> None:
        stream.close()
        with self._sending:
            if self._stream is stream:
                self._stream, self._left_at = None, time.monotonic()

    def type(self, keys: bytes) -> None:
        self._active_at = time.monotonic()
        self._edits.before(keys)
        self._shell.type(keys)

    def resize(self, size: Size) -> None:
        self._shell.resize(size)

    def hang_up(self, reason: str = "") -> None:
        self._reason = self._reason or reason
        self._shell.hang_up()

    def _pass_output(self) -> None:
        try:
            worked = time.thread_time()
            for text in self._shell.output():
                self._active_at = time.monotonic()
                if text:
                    with self._sending:
                        self._remember(text)
                        self._send({"output": text})
                time.sleep(max(len(text) / CHARACTERS_A_SECOND, time.thread_time() - worked))
                worked = time.thread_time()
        finally:
            with self._sending:
                self.ended.set()
                self._news.put(None)
                self._say_ended()

    def _remember(self, text: str) -> None:
        self._recent += text
        if len(self._recent) > REPLAYED_CHARACTERS:
            kept = self._recent[-REPLAYED_CHARACTERS:]
            self._recent = kept.partition("\n")[2] or kept  # Not from inside a sequence.

    def _say_ended(self) -> None:
        code, kept = self._shell.exit_code, self.kept
        lost = "The shell was ended." if kept.sandbox.run_id is self._run_id else RESTARTED
        reason = "The shell has exited." if code is not None else kept.end_reason or lost
        self._send({"ended": self._reason or reason, "exit_code": code})

    def _send(self, message: dict[str, Any]) -> None:
        with self._sending, suppress(OSError, RelayError):
            if self._stream:
                self._stream.send_json(message)

    def _keep_record(self) -> None:
        """Does all that can take long, so that typing never waits for the database."""
        try:
            with self.kept.in_use():
                while not (self.ended.is_set() and self._news.empty()):
                    self._take_news()
                    self._close_if_unused()
                    release_connection()
        except Exception as error:
            log.error("A terminal could not be recorded: %s", type(error).__name__)
            self.hang_up(UNRECORDED)
        finally:
            try:
                self._edits.close()
            finally:
                connection.close()
                terminals.remove(self)

    def _take_news(self) -> None:
        news = []
        with suppress(queue.Empty):
            news.append(self._news.get(timeout=TICK_SECONDS))
            news += [self._news.get() for _ in range(self._news.qsize())]
        self._masker.add(self.kept.masker.known)
        running = self._shell.running()
        commands = [each for each in news if each] or self._progress(running)
        if commands:
            retry_on_outage(lambda: history.store(self.kept.thread, commands))
            self._stored = (time.monotonic(), commands[-1])
            self.kept.commands += 1
        try:
            ended = any(each.outcome for each in commands)
            self._edits.keep_up(running=running is not None, ended=ended)
            self._problem = "" if ended else self._problem
        except TreadleError as error:
            if self._problem != str(error) and not self.kept.ended.is_set():
                self._problem = str(error)
                self._send({"notice": self._problem})

    def _progress(self, running: TerminalCommand | None) -> list[TerminalCommand]:
        """Returns a long command again if more was entered, in case the worker is lost."""
        at, last = self._stored
        if not (running and last and running.key == last.key) or running.entered == last.entered:
            return []
        return [running] if time.monotonic() - at > PROGRESS_SECONDS else []

    def _close_if_unused(self) -> None:
        now = time.monotonic()
        if self._stream is None and now - self._left_at > LINGER_SECONDS:
            self.hang_up()
        elif now - self._active_at > IDLE_SECONDS:
            self.hang_up(IDLE)
