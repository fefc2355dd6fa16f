"""Limits how often something may happen in each minute of the clock."""

import math
import time
from datetime import UTC, datetime
from typing import Any

from django.core.cache.backends.locmem import LocMemCache
from django.db import connections

from agent_worker.errors import TreadleError

_in_this_process = LocMemCache("rate-limits", {"OPTIONS": {"MAX_ENTRIES": 20_000}})
# A count is a row of the cache's table, and its expiry tells its minute. The cache's own `get` and
# `set` would take six statements, one of which counts the whole table.
_COUNT = """
    INSERT INTO accounts_cacheentry AS entry (cache_key, value, expires) VALUES (%s, '1', %s)
    ON CONFLICT (cache_key) DO UPDATE SET expires = excluded.expires, value = CAST(
        CASE WHEN entry.expires = excluded.expires THEN CAST(entry.value AS INTEGER) + 1 ELSE 1 END
        AS TEXT
    )
    RETURNING value
"""


class TooFast(TreadleError):
    """Raised when a person has gone over a rate limit."""


def allow(key: str, limit: int, *, shared: bool = False) -> bool:
    """Counts one use of `key`, and says whether it is within this minute's limit.

    A `shared` count holds across processes, at the price of a database write.
    """
    minute = time.time() // 60
    return (_count_shared if shared else _count_here)(key, minute) <= limit


def _count_here(key: str, minute: float) -> int:
    """Uses at the same instant can count as one, which is close enough for this."""
    counted_in, before = _in_this_process.get(key, (minute, 0))
    count: int = before + 1 if counted_in == minute else 1
    _in_this_process.set(key, (minute, count), 120)
    return count


def _count_shared(key: str, minute: float) -> int:
    database: Any = connections["default"]
    expires = datetime.fromtimestamp(60 * minute + 120, UTC)
    values = [f"count:{key}", database.ops.adapt_datetimefield_value(expires)]
    with database.prepared_cursor() as cursor, database.wrap_database_errors:
        [(count,)] = cursor.execute(_COUNT, values).fetchall()
    return int(count)


def seconds_to_wait() -> int:
    """Returns the time until the next minute, when every count starts again."""
    return math.ceil(60 - time.time() % 60)
