"""`TurnContext`, the one object that every part of a running turn is given."""

from dataclasses import dataclass

from agent_worker.events import Live, Notice
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Stop
from agent_worker.model.client import ModelClient, RequestGuard
from agent_worker.model.endpoint import Endpoint
from webapp.threads import record
from webapp.threads.live import announce
from webapp.threads.models import Job, Status, Thread, Turn
from webapp.workers.pacing import starts, takeovers
from webapp.workers.turn.journal import DatabaseJournal
from webapp.workers.turn.lease import Lease


class HandedBack(Exception):
    """The agent has more to do. Its turn is queued again, so that it starts from what is stored."""


@dataclass(frozen=True)
class TurnContext:
    """What one worker needs while it holds a turn. A turn that is queued again gets a new one."""

    lease: Lease
    journal: DatabaseJournal
    masker: Masker
    stop: Stop

    @property
    def thread(self) -> Thread:
        """Returns the thread as it was claimed. To change it, use `lease.writing()`."""
        return self.lease.thread

    @property
    def turn(self) -> Turn:
        return self.lease.turn

    def mark_running(self) -> None:
        """Ends the "preparing" status, and clears the progress text."""
        with self.lease.writing() as locked:
            record.set_status(locked, Status.RUNNING)
        self.journal.show([])
        starts.finish()
        takeovers.finish()

    def show_progress(self, text: str) -> None:
        """Shows on the task's page what the turn is waiting for. The text is not stored."""
        self.journal.show([Live("waiting", text)])

    def notice(self, text: str) -> Notice:
        """Returns a notice with secrets masked, for the caller to store in its own transaction."""
        return Notice(text=self.masker.mask(text))

    def add_notice(self, text: str) -> None:
        """Stores a notice in the transcript, with secrets masked."""
        self.journal.add_events([self.notice(text)])

    def model_client(self, endpoint: Endpoint, guard: RequestGuard) -> ModelClient:
        return ModelClient(
            endpoint,
            self.stop,
            guard,
            masker=self.masker,
            notify=self.add_notice,
            is_watched=lambda: announce.shows_live(self.thread),
        )

    def hand_back(self, locked: Thread, prompt: str, notice: str) -> None:
        """Gives the agent a message to act on, which makes this an agent turn.

        Call it in the transaction that records the cause, and raise HandedBack after the commit.
        """
        locked.inbox.create(sealed_text=locked.key.seal(self.masker.mask(prompt)))
        locked.turns.filter(pk=self.turn.pk).update(job=Job.AGENT)
        record.add_events(locked, [self.notice(notice)])
