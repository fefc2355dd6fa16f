"""The writes of a step, in plain SQL: the ORM takes longer to build them than a command runs."""

from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connections
from django.utils import timezone


class StepRow(NamedTuple):
    turn_id: int
    payer_id: int | None
    model_id: int
    length: int
    request_file: str
    cause: str
    seconds: float
    cut_short: bool
    cost: Decimal
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int


class ThreadState(NamedTuple):
    """What a write reads back from its thread's row, which saves the step a query."""

    last_event: int
    sealed_rules: bytes | memoryview
    zdr: bool
    has_messages: bool


class Write(NamedTuple):
    """What one commit adds to a thread. With nothing set, it only checks the lease."""

    events: Sequence[bytes] = ()
    window: int = 0
    position: int = 0
    """That of the first of `items`."""
    items: Sequence[tuple[str, bytes]] = ()
    """Each is its tag and its sealed JSON."""
    started: Sequence[int] = ()
    """The positions of the calls that are about to run: among `items`, if there are any."""
    step: StepRow | None = None
    context_tokens: int | None = None
    """Replaces the old count, unless it is None."""
    are_calls_saved: bool = False
    """A checkpoint holds what all the calls so far have done."""
    if_rules: bytes | None = None
    """If set, nothing is stored unless these are still the thread's sealed rules."""


_SUMS = ("cost", "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_STEP_COLUMNS = f'threads_step (created_at, "window", {", ".join(StepRow._fields)})'
_EVENT_COLUMNS = "threads_event (thread_id, created_at, number, sealed_body)"
_ITEM_COLUMNS = 'threads_item (thread_id, "window", position, started, tag, sealed_json)'


def append(thread: UUID, lease: UUID, write: Write) -> ThreadState | None:
    """Stores all of a write, or returns None if the lease is lost. It joins an open transaction."""
    database: Any = connections["default"]
    calls = (write.are_calls_saved, len(write.started))
    advance: list[object] = [len(write.events), *calls, write.context_tokens]
    if write.step:
        advance += [getattr(write.step, name) for name in _SUMS]
    advance.append(write.if_rules)
    if database.vendor == "sqlite":
        row = _append_in_turn(database, thread.hex, [*advance, thread.hex, lease.hex], write)
    else:
        row = _append_at_once(database, thread, [*advance, thread, lease], write)
    return ThreadState(*row) if row else None


def _advance(mark: str, now: str, has_step: bool) -> str:
    """Returns the UPDATE that checks the lease, locks the thread's row and reads its state."""
    sums = "".join(f", {name} = {name} + {mark}" for name in _SUMS) if has_step else ""
    return f"""
        UPDATE threads_thread SET last_event = last_event + {mark},
            unsaved_calls = CASE WHEN {mark} THEN 0 ELSE unsaved_calls END + {mark},
            context_tokens = COALESCE({mark}, context_tokens) {sums}
        WHERE sealed_rules = COALESCE({mark}, sealed_rules)
            AND id = {mark} AND lease = {mark} AND lease_expires > {now}
        RETURNING last_event, sealed_rules, zdr,
            EXISTS (SELECT 1 FROM threads_inboxmessage WHERE thread_id = threads_thread.id)
    """


_SQLITE_ADVANCE = [_advance("?", "STRFTIME('%Y-%m-%d %H:%M:%f', 'NOW')", n) for n in (False, True)]
_SQLITE_STEP = f"INSERT INTO {_STEP_COLUMNS} VALUES (?, ?{', ?' * len(StepRow._fields)})"
_SQLITE_EVENT = f"INSERT INTO {_EVENT_COLUMNS} VALUES (?, ?, ?, ?)"
_SQLITE_ITEM = f"INSERT INTO {_ITEM_COLUMNS} VALUES (?, ?, ?, ?, ?, ?)"
_SQLITE_STARTED = (
    'UPDATE threads_item SET started = TRUE WHERE thread_id = ? AND "window" = ? AND position = ?'
)


def _append_in_turn(database: Any, thread: str, advance: list[object], write: Write) -> Any:
    now = str(timezone.now().replace(tzinfo=None))
    with database.plain_transaction() as sqlite:
        rows = sqlite.execute(_SQLITE_ADVANCE[bool(write.step)], advance).fetchall()
        if not rows:
            return None
        for number, body in enumerate(write.events, rows[0][0] - len(write.events) + 1):
            sqlite.execute(_SQLITE_EVENT, (thread, now, number, body))
        for position, item in enumerate(write.items, write.position):
            is_started = position in write.started
            sqlite.execute(_SQLITE_ITEM, (thread, write.window, position, is_started, *item))
        for position in () if write.items else write.started:
            sqlite.execute(_SQLITE_STARTED, (thread, write.window, position))
        if write.step:
            sqlite.execute(_SQLITE_STEP, (now, write.window, *write.step))
    return rows[0]


# Each of these reads from `held`, so none has any effect without the lease.
_POSTGRES_EVENTS = f"""
    INSERT INTO {_EVENT_COLUMNS} SELECT %s, %s, last_event - %s + n, body
    FROM held, UNNEST(%b::bytea[]) WITH ORDINALITY AS new (body, n)
"""
_POSTGRES_ITEMS = f"""
    INSERT INTO {_ITEM_COLUMNS} SELECT %s, %s, position, position = ANY(%b::integer[]), tag, body
    FROM held, UNNEST(%b::integer[], %b::text[], %b::bytea[]) AS new (position, tag, body)
"""
_POSTGRES_STARTED = """
    UPDATE threads_item SET started = TRUE FROM held
    WHERE thread_id = %s AND "window" = %s AND position = ANY(%b::integer[])
"""
_POSTGRES_STEP = (
    f"INSERT INTO {_STEP_COLUMNS} SELECT %s, %s{', %s' * len(StepRow._fields)} FROM held"
)


def _append_at_once(database: Any, thread: UUID, advance: list[object], write: Write) -> Any:
    """Writes with one statement, which takes one round trip and never leaves a lock held."""
    now = timezone.now()
    parts: dict[str, Sequence[object]] = {}
    if write.events:
        parts[_POSTGRES_EVENTS] = (thread, now, len(write.events), list(write.events))
    if write.items:
        tags, bodies = map(list, zip(*write.items, strict=True))
        positions = list(range(write.position, write.position + len(tags)))
        parts[_POSTGRES_ITEMS] = (
            thread,
            write.window,
            list(write.started),
            positions,
            tags,
            bodies,
        )
    elif write.started:
        parts[_POSTGRES_STARTED] = (thread, write.window, list(write.started))
    if write.step:
        parts[_POSTGRES_STEP] = (now, write.window, *write.step)
    values = [*advance, *(value for part in parts.values() for value in part)]
    return database.execute_prepared(_joined(bool(write.step), *parts), values)


@cache
def _joined(has_step: bool, *parts: str) -> str:
    others = "".join(f", part{n} AS ({part})" for n, part in enumerate(parts))
    held = _advance("%s", "STATEMENT_TIMESTAMP()", has_step)
    return f"WITH held AS ({held}) {others} SELECT * FROM held"
