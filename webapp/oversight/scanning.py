"""Reads each thread's new events, to flag them and to put them in the search index.

A batch is worked out with no lock held, and stored in one short transaction, but only if the
cursor has not moved. So any number of workers can scan at once.
"""

import logging
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from agent_worker.events import TurnEnded
from agent_worker.workspace.diff import FileDiff
from webapp.lib.db.prepared import any_where
from webapp.oversight.flags import rules
from webapp.oversight.models import ANY_RULE, Entry, Flag, Mark, Review, Rule, State
from webapp.oversight.search import index
from webapp.threads import record
from webapp.threads.models import ACTIVE, Checkpoint, Thread

log = logging.getLogger(__name__)

EVENTS_PER_BATCH = 200
TOKEN_BYTES_PER_BATCH = 300_000
THREADS_PER_ROUND = 200
MAX_OPEN_FLAGS_PER_RULE = 20
MAX_DETAIL_CHARACTERS = 300
RETRY_SECONDS = 60

_set_aside: dict[UUID, float] = {}
"""Threads that could not be read, and when this process tries them again."""


@dataclass
class Batch:
    after: int
    last: int
    entries: list[Entry] = field(default_factory=list)
    findings: list[tuple[int, rules.Finding]] = field(default_factory=list)


def scan_due(*, running_too: bool = True) -> None:
    """Scans until nothing is due. Threads take turns, so that a long one delays no other."""
    for pk, until in _set_aside.copy().items():  # Two jobs share it, each on its own thread.
        if until < time.monotonic():
            _set_aside.pop(pk, None)
    if not any_where(Review, due=True):
        return
    behind = ~Q(thread__status__in=ACTIVE)
    if running_too:
        behind |= Q(read_to__lt=F("thread__last_event"))
    due = Review.objects.filter(behind, due=True).select_related("thread")
    more = True
    while more:
        reviews = list(due.exclude(pk__in=_set_aside.copy())[:THREADS_PER_ROUND])
        more = len(reviews) == THREADS_PER_ROUND
        random.shuffle(reviews)  # Every worker has this list, and should not repeat another's work.
        for review in reviews:
            if not any_where(Review, pk=review.pk, due=True, read_to=review.read_to):
                continue
            try:
                began = time.monotonic()
                more |= scan(review)
                if review.thread.active:  # Running turns go first, the more the busier we are.
                    time.sleep(min(10 * (time.monotonic() - began), 1))
            except Exception as error:
                # Only its kind, since the message could quote content.
                log.error("Thread %s cannot be scanned: %s", review.pk, type(error).__name__)
                _set_aside[review.pk] = time.monotonic() + RETRY_SECONDS


def scan(review: Review) -> bool:
    """Scans one batch, and says whether the thread has more."""
    thread = review.thread
    nothing = Batch(review.read_to, thread.last_event)
    batch = nothing if thread.erased_at else read_batch(thread, review, indexing=not thread.zdr)
    with transaction.atomic():
        locked, began = record.lock(thread), time.monotonic()
        store_batch(locked, nothing if locked.erased_at else batch)
    # SQLite has no queue for its write lock, so leave it free for as long as it was held.
    time.sleep(min(time.monotonic() - began, 0.2))
    return batch.last < thread.last_event


def flag_the_rest(thread: Thread) -> None:
    """Flags the unread events of a locked thread before its erasure, for its receipt."""
    review, _ = Review.objects.get_or_create(thread=thread, team_id=thread.team_id)
    while review.read_to < thread.last_event:
        try:
            batch = read_batch(thread, review, indexing=False)
        except Exception as error:  # Content that cannot be read must still be erasable.
            log.error("Thread %s cannot be scanned: %s", thread.pk, type(error).__name__)
            return
        store_batch(thread, batch)
        review.refresh_from_db()


def unindex(thread: Thread) -> None:
    if thread.search_entries.all().delete()[0]:
        Review.objects.filter(pk=thread.pk).update(untidy=True)


def reindex() -> None:
    """Rebuilds the index under a new secret key, and raises no flags.

    Nothing else may be running.
    """
    for review in Review.objects.filter(thread__zdr=False, thread__erased_at=None).iterator():
        thread, scanned, review.read_to = review.thread, review.read_to, 0
        unindex(thread)
        while review.read_to < scanned:
            batch = read_batch(thread, review, indexing=True)
            Entry.objects.bulk_create(each for each in batch.entries if each.event <= scanned)
            review.read_to = batch.last


def tidy_index() -> None:
    if untidy := list(Review.objects.filter(untidy=True).values_list("pk", flat=True)[:10_000]):
        index.tidy()
        Review.objects.filter(pk__in=untidy).update(untidy=False)


def read_batch(thread: Thread, review: Review, indexing: bool) -> Batch:
    after = review.read_to
    events = record.read_events(thread, after, EVENTS_PER_BATCH)
    batch = Batch(after, max(after, thread.last_event))
    for number, event in events:
        batch.last = number
        batch.findings += [(number, each) for each in rules.in_event(event)]
        if indexing and (found := index.passage(event)) and found.text:
            batch.entries.append(index.entry_for(thread, number, found))
        if isinstance(event, TurnEnded):
            _read_changes(thread, batch, indexing)
        if sum(len(each.tokens) for each in batch.entries) > TOKEN_BYTES_PER_BATCH:
            break
    caught_up = events and batch.last >= thread.last_event
    if caught_up and (costly := rules.in_cost(thread, review.flagged_cost)):
        batch.findings.append((batch.last, costly))
    return batch


def store_batch(thread: Thread, batch: Batch) -> None:
    """Stores a batch. The caller holds the thread's lock, as erasing and turning ZDR on do."""
    review = Review.objects.get(pk=thread.pk)
    if review.read_to != batch.after:
        return
    if not thread.zdr:
        Entry.objects.bulk_create(batch.entries)
    if batch.findings:
        _raise_flags(thread, review, batch)
    review.read_to = batch.last
    review.due = thread.active or batch.last < thread.last_event
    review.save()


def _read_changes(thread: Thread, batch: Batch, indexing: bool) -> None:
    """Flags and indexes the files that the turn changed, by whichever tool or command."""
    saved = Checkpoint.objects.filter(turn__thread=thread, turn__last_event__range=(1, batch.last))
    newest = list(saved.select_related("turn").order_by("-turn")[:2])
    if not newest or newest[0].turn.last_event != batch.last:
        return
    earlier = _files(thread, newest[1]) if newest[1:] else {}
    changed = [f for path, f in _files(thread, newest[0]).items() if earlier.get(path) != f]
    batch.findings += [(batch.last, each) for f in changed for each in rules.in_change(f, earlier)]
    if indexing and changed:
        paths = dict.fromkeys(path for file in changed for path in (file.old_path, file.path))
        found = index.Passage(index.Kind.FILE, "\n".join(paths))
        batch.entries.append(index.entry_for(thread, batch.last, found, keep_text=True))


def _files(thread: Thread, checkpoint: Checkpoint) -> dict[str, FileDiff]:
    return {file.path: file for file in thread.stored_diff(checkpoint).files()}


def _raise_flags(thread: Thread, review: Review, batch: Batch) -> None:
    """Stores the findings as flags, except those that already wait for a verdict."""
    waiting = {(flag.rule, flag.detail) for flag in thread.raised_flags.filter(approved=False)}
    counts = Counter(rule for rule, _ in waiting)
    new = []
    for number, (rule, detail) in batch.findings:
        detail = detail[:MAX_DETAIL_CHARACTERS]
        if (rule, detail) not in waiting and counts[rule] < MAX_OPEN_FLAGS_PER_RULE:
            waiting.add((rule, detail))
            counts[rule] += 1
            sealed = thread.key.seal(detail)
            new.append(Flag(thread=thread, rule=rule, event=number, sealed_detail=sealed))
        if rule == Rule.COST:
            review.flagged_cost = thread.cost
    if not new:
        return
    Flag.objects.bulk_create(new)
    fired = {*thread.flags, *(flag.rule for flag in new)}
    thread.flags = [rule for rule in Rule.values if rule in fired]
    Thread.objects.filter(pk=thread.pk).update(flags=thread.flags)
    marks = [
        Mark(thread=thread, team_id=thread.team_id, rule=rule, started_at=thread.created_at)
        for rule in (ANY_RULE, *thread.flags)
    ]
    Mark.objects.bulk_create(marks, ignore_conflicts=True)
    review.flags_raised += len(new)
    if review.state not in (State.OPEN, State.ESCALATED):
        review.state, review.since, review.decided_by = State.OPEN, timezone.now(), None
