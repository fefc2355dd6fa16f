"""What Treadle itself saw of the work behind an answer, whatever the model says of it."""

from typing import Any

from agent_worker import events
from agent_worker.events import CallStarted, Seen, TurnEnded
from agent_worker.proof.model import Proof
from webapp.threads import signals
from webapp.threads.models import Checkpoint, Thread, Turn, Verdict
from webapp.threads.results.outcome import last_request

_COMMAND_TOOLS = ("shell", "exec_command")


def gather(thread: Thread) -> Seen:
    """Counts since the answer before, so the work of a failed or stopped turn is in it."""
    requests = thread.turns.requests()
    answered = requests.answered().exclude(pk=thread.turn_id or 0).last()
    first = requests.filter(pk__gt=answered.pk if answered else 0).first()
    return Seen(
        commands=_count_commands(thread, answered.last_event if answered else 0),
        changed=_has_changed(thread, first),
        files=thread.checkpoint.files if thread.checkpoint else 0,
        checks=thread.checks.value,
        proof=headline_of(thread),
    )


def _has_changed(thread: Thread, first: Turn | None) -> bool:
    """Says whether the files have changed from that turn on, other than by local changes."""
    now, earlier = thread.checkpoint, _before(thread, first)
    sent = thread.uploads.filter(state="merged", turn__gte=first).order_by("pk").last()
    if sent is None or now is None:
        return _differs(earlier, now)
    return now.tree != sent.merged_tree or _differs(earlier, _before(thread, sent.turn))


def _before(thread: Thread, turn: Turn | None) -> Checkpoint | None:
    return Checkpoint.objects.filter(turn__thread=thread, turn__lt=turn).order_by("turn").last()


def _differs(earlier: Checkpoint | None, later: Checkpoint | None) -> bool:
    return later.tree != earlier.tree if earlier and later else bool(later and later.files)


def headline_of(thread: Thread) -> str:
    """Returns the leading line of the current proof, if that has results test by test."""
    if thread.checks == Verdict.NONE:
        return ""
    answers: list[Any] = signals.proof_asked.send(Thread, thread=thread)
    proof: Proof | None = answers[0][1]
    return proof.headline if proof and proof.is_per_test else ""


def _count_commands(thread: Thread, after: int) -> int:
    """Counts the commands that started, which leaves out denied and skipped calls."""
    bodies = thread.events.filter(number__gt=after).values_list("sealed_body", flat=True)
    found = (events.load(thread.key.open(body)) for body in bodies.iterator(200))
    return sum(isinstance(each, CallStarted) and each.tool in _COMMAND_TOOLS for each in found)


def recorded(thread: Thread) -> Seen | None:
    """Returns what `gather` found when the latest request got its answer."""
    turn = last_request(thread)
    row = thread.events.filter(number=turn.last_event).first() if turn else None
    event = events.load(thread.key.open(row.sealed_body)) if row else None
    return event.seen if isinstance(event, TurnEnded) else None


def current(thread: Thread) -> Seen | None:
    """Returns what `recorded` does, with the checks as they stand now: they can have run again."""
    seen = recorded(thread)
    if not seen:
        return None
    return seen.model_copy(update={"checks": thread.checks.value, "proof": headline_of(thread)})
