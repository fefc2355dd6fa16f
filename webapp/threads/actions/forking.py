"""A new thread that begins as another stood at the end of one of its turns."""

import uuid
from itertools import islice, takewhile
from typing import Any

from django.db import models, transaction

from agent_worker.errors import TreadleError
from agent_worker.events import AgentMessage, CallFinished, Edited, Event, Notice, UserMessage
from agent_worker.model.protocols import PROTOCOLS
from webapp.accounts.models import User
from webapp.lib.storage import blocks
from webapp.threads import record
from webapp.threads.actions.guards import locked_for
from webapp.threads.attachments import attachments_of
from webapp.threads.diffs import base_files
from webapp.threads.models import Checkpoint, Job, Thread, Turn, Verdict
from webapp.threads.read_audit import note_reading
from webapp.threads.references import copy_references
from webapp.threads.results.outcome import status_after
from webapp.threads.results.past import model_after, rules_after
from webapp.threads.retention.zdr import starts_with_zdr
from webapp.threads.sandboxes import tell_model
from webapp.threads.windows import load_config


@transaction.atomic
def fork_thread(user: User, source: Thread, event: int) -> Thread:
    """Copies a thread up to the end of a turn. `event` is the number of the event that ended it.

    Everything is copied under the fork's own key, so neither thread depends on the other.
    """
    source = locked_for(user, source)  # Or an erasure could take half of it away.
    if source.is_review:
        raise TreadleError("A review cannot be forked. To fix a finding, start a task.")
    note_reading(user, source)
    turn = source.turns.filter(last_event=event, window__gt=0).first()
    if turn is None:
        raise TreadleError("That turn ended before the model had seen anything. Start a new task.")
    fork = Thread(
        **{name: getattr(source, name) for name in ("team", "repository", "branch", "base_commit")},
        model=model_after(source, turn),
        forked_from=source,
        forked_at=event,
        created_by=user,
        zdr=source.zdr or any(starts_with_zdr(each, False) for each in source.repositories),
        last_event=event,
        workspace=uuid.uuid4(),  # No host has it, so it is built from the checkpoint.
    )
    fork.sealed_title = fork.key.seal(_title(source))
    # What was allowed for that thread was not allowed for this one.
    fork.rules = rules_after(source, turn).model_copy(update={"hosts": (), "trusted": ()})
    if source.sealed_environment:
        fork.sealed_environment = fork.key.seal(source.key.open(source.sealed_environment))
    fork.save()
    copy_references(source, fork)
    _copy_transcript(source, fork, turn)
    _copy_history(source, fork, turn)
    base_files.copy(source, fork)
    # An edit during the turn's checks comes after it, and before its end.
    late_edits = models.Q(job=Job.EDIT, last_event__range=(1, event))
    for each in source.turns.filter(models.Q(pk__lte=turn.pk) | late_edits).order_by("pk"):
        _copy_turn(source, fork, each)
    last_step = turn.steps.filter(request_file="").order_by("pk").last()
    fork.context_tokens = last_step.input_tokens if last_step else source.context_tokens
    record.add_events(fork, [Notice(text=f"{user.display_name} forked the task here.")])
    if fork.checkpoint and not (fork.was_edited and turn.verdict == Verdict.NONE):
        fork.verdict, fork.checked_tree = turn.verdict, fork.checkpoint.tree
    record.set_status(fork, status_after(fork))
    return fork


def _title(source: Thread) -> str:
    """Numbers the forks of one task, and theirs, so that the list tells them apart."""
    first = source
    while first.forked_from:
        first = first.forked_from
    count, generation = 0, [first.pk]
    while generation:
        count += len(generation)
        forks = Thread.objects.filter(forked_from__in=generation)
        generation = list(forks.values_list("pk", flat=True))
    return f"{source.subject} (fork {count})" if count > 1 else f"{source.subject} (fork)"


def _copy_transcript(source: Thread, fork: Thread, turn: Turn) -> None:
    _copy_rows(source.events.filter(number__lte=turn.last_event), source, fork)
    numbered = dict(record.read_events(fork, 0))
    _copy_unread(source, fork, turn, numbered)
    events = list(numbered.values())
    for event in takewhile(lambda each: not isinstance(each, AgentMessage), reversed(events)):
        if isinstance(event, Edited):
            tell_model(fork, event.for_model)
    for event in events:
        images = event.images if isinstance(event, UserMessage) else []
        for name in [event.image] if isinstance(event, CallFinished) and event.image else images:
            fork.write_file(source.read_file(name), name)
    for name in {each.id for each in attachments_of(fork)}:
        fork.write_file(source.read_file(name), name)


def _copy_unread(source: Thread, fork: Thread, turn: Turn, events: dict[int, Event]) -> None:
    """Copies the messages that the model had yet to read, with the local changes that they had."""
    settled = source.uploads.filter(turn__lte=turn)
    refused = set(settled.filter(state="refused").values_list("event", flat=True))
    said = [(n, e) for n, e in events.items() if isinstance(e, UserMessage) and n not in refused]
    for number, unread in said[len(said) - turn.unread :]:
        message = fork.inbox.create(sealed_text=fork.key.seal(unread.text), images=unread.images)
        if upload := source.uploads.filter(event=number).exclude(pk__in=settled).first():
            same = ("author", "created_at", "event", "base", "head", "tree", "since")
            copy = fork.uploads.create(message=message, **{n: getattr(upload, n) for n in same})
            fork.write_file(source.read_file(upload.pack_file), copy.pack_file)


def _copy_history(source: Thread, fork: Thread, turn: Turn) -> None:
    _copy_rows(source.windows.filter(number__lte=turn.window), source, fork)
    current = source.items.filter(window=turn.window, position__lt=turn.length)
    _copy_rows(source.items.filter(window__lt=turn.window) | current, source, fork)
    config = load_config(source, source.windows.get(number=turn.window))
    config = PROTOCOLS[config.protocol].with_cache_key(config, str(fork.pk))
    number = turn.window + 1
    fork.windows.create(number=number, cause="fork", sealed_setup=fork.key.seal(config.dump()))
    _copy_rows(current, source, fork, window=number)


def _copy_turn(source: Thread, fork: Thread, turn: Turn) -> None:
    saved = Checkpoint.objects.filter(turn=turn).first()
    copy = _resealed(turn, source, fork)
    copy.save()
    if turn.job != Job.EDIT:
        fork.turn = copy
    if saved:
        for name in (saved.pack_file, saved.patch_file):
            blocks.copy(source, fork, name)
        saved = _resealed(saved, source, fork, turn_id=copy.pk)
        saved.save()
        fork.checkpoint, fork.base_commit = saved, saved.base


def _copy_rows(rows: models.QuerySet[Any], source: Thread, fork: Thread, **changes: int) -> None:
    copies = (_resealed(row, source, fork, **changes) for row in rows.iterator())
    while batch := list(islice(copies, 500)):
        rows.model.objects.bulk_create(batch)


def _resealed(row: Any, source: Thread, fork: Thread, **changes: int) -> Any:
    values = {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}
    for name, value in values.items():
        if name.startswith("sealed_") and value:
            values[name] = fork.key.seal(source.key.open(value))
    return type(row)(**values | {"id": None, "thread_id": fork.pk} | changes)
