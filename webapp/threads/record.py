"""A thread's events and the state of its turns. Writers hold the lock on the thread's row."""

from collections.abc import Iterator, Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agent_worker import events
from agent_worker.events import Approval, Decision, TurnEnded
from agent_worker.lib.masking import Masker
from webapp.accounts.models import Team, User
from webapp.environments.models import Environment
from webapp.forges.models import Connection
from webapp.lib.db.prepared import prepared, rows_where
from webapp.lib.db.writes import insert, update
from webapp.providers.environment import vendor_keys
from webapp.providers.models import Provider
from webapp.repos.models import McpServer, Repository
from webapp.threads import races, signals
from webapp.threads.live import announce
from webapp.threads.models import CLAIMED, Event, Job, Status, Thread, Turn
from webapp.threads.results import evidence
from webapp.threads.results.outcome import caveat_of, status_after


def lock(thread: Thread) -> Thread:
    """Reads the thread again, and locks its row until the transaction ends.

    The threads of one task are locked together and in one order, so that no two actions deadlock.
    """
    if thread.race_id:
        return next(each for each in lock_task(thread) if each == thread)
    [locked] = _lock(thread.pk)
    return locked


@prepared
def _lock(pk: UUID) -> QuerySet[Thread]:
    return Thread.objects.select_for_update().filter(pk=pk)


def load_related(thread: Thread) -> None:
    """Reads a thread's team, repository, model and provider in one query, and not one each.

    The query that locks cannot join them: it would lose a row whose model changed while it waited.
    """
    [found] = _with_related(thread.pk)
    thread.team, thread.repository, thread.model = found.team, found.repository, found.model


@prepared
def _with_related(pk: UUID) -> QuerySet[Thread]:
    return Thread.objects.filter(pk=pk).select_related("team", "repository", "model__provider")


def lock_task(locked: Thread) -> list[Thread]:
    """Returns all the threads of a locked thread's task, each locked."""
    if not locked.race_id:
        return [locked]
    return list(Thread.objects.select_for_update().filter(race=locked.race_id).order_by("attempt"))


def masker_for(thread: Thread) -> Masker:
    """Knows every credential of the thread's team, and its own environment's secrets."""
    secrets = team_secrets(thread.team)
    for environment in rows_where(Environment, repository=thread.repository_id):
        secrets += [*environment.secrets.items(), *environment.agent_secrets.items()]
    return Masker(secrets)


def team_secrets(team: Team) -> list[tuple[str, str]]:
    """Returns the name and value of every credential that a team's tasks could come across."""
    slack = team.slack_connections.model  # Its app builds on this one.
    endpoints = (each.endpoint() for each in rows_where(Provider, team=team))
    secrets = [pair for each in endpoints for pair in each.secrets()]
    secrets += vendor_keys()
    secrets += [pair for each in rows_where(Connection, team=team) for pair in each.secrets()]
    secrets += [pair for each in rows_where(slack, team=team) for pair in each.secrets()]
    for token, private_key in _repository_secrets(team.pk):
        secrets += [("access token", token), ("deploy key", private_key.strip())]
    for server in rows_where(McpServer, repository__team=team):
        secrets += server.secrets()
    return secrets


@prepared
def _repository_secrets(team: int) -> QuerySet[Repository, tuple[str, str]]:
    return Repository.objects.filter(team=team).values_list("token", "ssh_private_key")


def read_events(
    thread: Thread, after: int, limit: int | None = None
) -> list[tuple[int, events.Event]]:
    rows = thread.events.filter(number__gt=after).order_by("number")
    pairs = rows.values_list("number", "sealed_body")[:limit]
    return [(number, events.load(thread.key.open(body))) for number, body in pairs]


def newest_first(thread: Thread) -> Iterator[events.Event]:
    """Yields all the events that are stored by now, even those newer than `thread`."""
    rows = thread.events.order_by("-number").values_list("number", "sealed_body")
    page = list(rows[:200])
    while page:
        yield from (events.load(thread.key.open(body)) for _, body in page)
        page = list(rows.filter(number__lt=page[-1][0])[:200]) if page[-1][0] > 1 else []


def add_events(thread: Thread, new: Sequence[events.Event], *changed: str) -> None:
    """Numbers and stores events, and saves the thread's `changed` fields in the same write."""
    store_events(thread, new)
    update(thread, "last_event", *changed)
    announce.thread_changed(thread)


def store_events(thread: Thread, new: Sequence[events.Event]) -> None:
    """Numbers and stores events. The caller must go on to save and announce the thread."""
    rows = [
        Event(thread=thread, number=number, sealed_body=thread.key.seal(event.model_dump_json()))
        for number, event in enumerate(new, thread.last_event + 1)
    ]
    if len(rows) == 1:
        insert(rows[0])
    else:
        Event.objects.bulk_create(rows)
    thread.last_event += len(new)


def set_status(thread: Thread, status: Status) -> None:
    """Saves and announces a status. Any but those of a claimed turn also ends the lease."""
    thread.status = status
    thread.caveat = caveat_of(thread)
    if status not in CLAIMED:
        thread.lease = thread.lease_expires = None
    update(thread)
    if thread.race_id:
        races.refresh(thread)
    signals.status_changed.send(Thread, thread=thread)
    announce.thread_changed(thread, in_list=True)
    if status == Status.QUEUED:
        transaction.on_commit(lambda: announce.wake_worker(thread.pk))


def queue_turn(thread: Thread, user: User, job: str = Job.AGENT) -> None:
    thread.turn = insert(Turn(thread=thread, started_by=user, job=job))
    thread.active_at, thread.archived_at = timezone.now(), None
    set_status(thread, Status.QUEUED)


def end_turn(thread: Thread, outcome: Status, *, answer: str = "", error: str = "") -> None:
    turn = thread.turn
    assert turn is not None
    turn.outcome, turn.ended_at = outcome, timezone.now()
    turn.sealed_answer, turn.sealed_error = thread.key.seal(answer), thread.key.seal(error)
    turn.last_event, turn.verdict = thread.last_event + 1, thread.current_verdict
    mark_place(thread, turn)
    turn.save()
    seconds = (turn.ended_at - turn.created_at).total_seconds()
    answered = outcome == Status.COMPLETED and turn.is_request
    seen = evidence.gather(thread) if answered and thread.is_task else None
    add_events(thread, [TurnEnded(status=outcome, error=error, seconds=seconds, seen=seen)])
    # A message that came after the loop last looked gets a turn, unless a stop came later still.
    goes_on = outcome != Status.FAILED and thread.message_pending and thread.inbox.exists()
    thread.stop_requested = thread.message_pending = False
    if goes_on:
        has_message = thread.inbox.filter(compact=False).exists()
        latest = thread.inbox.exclude(author=None).order_by("compact", "-pk").first()
        asker = (latest and latest.author) or turn.payer or turn.started_by
        queue_turn(thread, asker, Job.AGENT if has_message else Job.COMPACT)
    else:
        thread.inbox.update(author=None)  # Whoever takes the task up again pays for these.
        thread.inbox.filter(compact=True).delete()
        set_status(thread, status_after(thread))


def mark_place(thread: Thread, turn: Turn) -> None:
    """Notes on a turn where the conversation stands, for a fork to start from."""
    turn.unread = thread.inbox.filter(compact=False).count()
    turn.model_id, turn.sealed_rules = thread.model_id, thread.sealed_rules
    if last := thread.items.order_by("window", "position").values("window", "position").last():
        turn.window, turn.length = last["window"], last["position"] + 1


def ask(thread: Thread, question: Approval) -> None:
    thread.questions.create(
        key=question.key, sealed_body=thread.key.seal(question.model_dump_json())
    )
    add_events(thread, [question])
    thread.active_at = timezone.now()
    set_status(thread, Status.WAITING)


def answer(thread: Thread, decision: Decision, user: User, message: str = "") -> Approval:
    """Answers the question on which the thread is waiting."""
    row = thread.questions.get(answered=False)
    approval = Approval.model_validate_json(thread.key.open(row.sealed_body))
    approval.decision, approval.message, approval.decided_by = decision, message, user.display_name
    row.answered, row.sealed_body = True, thread.key.seal(approval.model_dump_json())
    row.save()
    add_events(thread, [approval])
    return approval
