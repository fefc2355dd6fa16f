"""Database connections for code that runs outside a request."""

from django.db import connection


def release_connection() -> None:
    """Give a pooled connection back before a long wait. SQLite's costs nothing to keep."""
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()
