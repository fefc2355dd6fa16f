"""One claim of a turn: set the agent up, run it, and record how it ended."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from django.db import Error
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.events import Notice
from agent_worker.history import Setup
from agent_worker.loop import Agent, close_open_calls, continue_window
from agent_worker.masking import Masker
from agent_worker.prompt import BASE_INSTRUCTIONS, Context
from agent_worker.prompt.agents_md import read_agents_md
from agent_worker.responses.client import ResponsesClient
from agent_worker.scripted import sample
from agent_worker.scripted.server import ScriptedServer
from agent_worker.stop import Reason, Stop, Stopped
from agent_worker.tools import TOOLS, Surroundings, Toolbox
from webapp.providers.models import Provider
from webapp.threads import record
from webapp.threads.models import Status, Thread
from webapp.workers.journal import DatabaseJournal
from webapp.workers.lease import Lease, LeaseLost
from webapp.workers.workspace import Workspace

log = logging.getLogger(__name__)

NEW_SANDBOX = "The sandbox was started anew: earlier processes have ended and /tmp is empty."
WAS_STOPPED = "The user stopped the previous turn before you had finished."


def run_claim(lease: Lease, stop: Stop) -> None:
    """If the lease or the database is lost, this writes no more, and the sweeper takes over."""
    journal = DatabaseJournal(lease)
    with suppress(LeaseLost), lease.kept_alive(stop, journal.repeat_live):
        masker = Masker()
        answer = error = ""
        try:
            masker = record.masker_for(lease.thread)
            outcome, answer = Status.COMPLETED, _work(lease, journal, stop, masker)
        except Stopped as stopped:
            outcome = Status.CANCELLED if stopped.reason is Reason.CANCELLED else Status.QUEUED
        except (LeaseLost, Error):
            raise
        except Exception as failure:
            outcome, error = Status.FAILED, masker.mask(_explain(lease.thread, failure))
        with lease.writing() as thread:
            if outcome == Status.QUEUED and not thread.stop_requested:
                record.set_status(thread, Status.QUEUED)
            else:
                outcome = Status.CANCELLED if outcome == Status.QUEUED else outcome
                record.end_turn(thread, outcome, answer=answer, error=error)


def _work(lease: Lease, journal: DatabaseJournal, stop: Stop, masker: Masker) -> str:
    thread = lease.thread
    model = thread.model
    workspace = Workspace(lease, journal)
    with workspace.sandbox as sandbox, _connect(model.provider, stop) as client:
        tools = Toolbox(TOOLS, Surroundings(sandbox, masker, stop))
        if last := journal.last_window():
            close_open_calls(journal, last, tools)
        notes = (_since_last_claim(thread) if last else []) + workspace.open(stop)
        context = Context(
            branch=thread.branch,
            today=timezone.localdate(),
            developer_instructions=masker.mask(thread.repository.instructions),
            agents_md=masker.mask(read_agents_md(sandbox)),
            notice=" ".join(notes),
        )
        setup = Setup.create(
            origin=f"{model.provider.pk} {model.provider.base_url}",
            model=model.name,
            instructions=BASE_INSTRUCTIONS,
            tools=tools.definitions(),
            cache_key=str(thread.pk),
        )
        window = continue_window(journal, last, setup)
        with lease.writing() as locked:
            record.set_status(locked, Status.RUNNING)
        journal.show([])
        agent = Agent(client, tools, journal, journal, stop, window, workspace.saving_meanwhile)
        try:
            answer = agent.run_turn(context)
        except (LeaseLost, Error):
            raise
        except Exception:
            try:
                workspace.save_at_end()
            except TreadleError as second:
                journal.add_events([Notice(text=masker.mask(str(second)))])
            raise
        workspace.save_at_end()
        return answer


@contextmanager
def _connect(provider: Provider, stop: Stop) -> Iterator[ResponsesClient]:
    with ExitStack() as stack:
        url = provider.base_url
        if provider.scripted:
            url = stack.enter_context(ScriptedServer(sample.script, pace=sample.PACE_SECONDS)).url
        yield stack.enter_context(ResponsesClient(url, provider.api_key, stop))


def _since_last_claim(thread: Thread) -> list[str]:
    previous = thread.turns.exclude(outcome="").order_by("pk").last()
    stopped = previous is not None and previous.outcome == Status.CANCELLED
    return [WAS_STOPPED, NEW_SANDBOX] if stopped else [NEW_SANDBOX]


def _explain(thread: Thread, failure: Exception) -> str:
    if isinstance(failure, TreadleError):
        return str(failure)
    log.error("A turn of thread %s failed.", thread.pk, exc_info=failure)
    if isinstance(failure, OSError):
        return f"The worker's host refused an operation: {failure}. Mend that, then retry."
    return f"Treadle hit a fault of its own ({type(failure).__name__}). The worker's log has more."
