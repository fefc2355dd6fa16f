"""Django's PostgreSQL back end, made to ride out a restart of the server."""

from contextlib import suppress
from typing import Any

import dj_database_url

MAX_WAIT_SECONDS = 30


def database_settings(url: str, connections: int = 10) -> dict[str, Any]:
    found: dict[str, Any] = dict(dj_database_url.parse(url, engine=__name__))
    pool: dict[str, Any] = {"min_size": 1, "max_size": connections, "timeout": MAX_WAIT_SECONDS}
    # The pool's own pauses double without end, so it gives up early and is asked again.
    pool |= {"reconnect_timeout": 1, "reconnect_failed": _ask_again}
    # For a server that vanishes without a word, as in a failover.
    silence = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 3}
    found["OPTIONS"] = silence | {"keepalives_count": 3} | found.get("OPTIONS", {}) | {"pool": pool}
    return found


def _ask_again(pool: Any) -> None:
    """Has the pool go on connecting while anyone waits. Those who wait keep their order."""
    if pool.get_stats().get("requests_waiting"):
        with suppress(Exception):
            pool.putconn(pool.getconn(timeout=0.05))
