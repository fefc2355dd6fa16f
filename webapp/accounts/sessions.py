"""Django's sessions in the database, read with a prepared query since every request reads one.

This overrides the private `_get_session_from_db`. Check that on an upgrade.
"""

from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.utils import timezone

from webapp.lib.db.prepared import first, rows_where


class SessionStore(db.SessionStore):
    """Keeps the name of Django's class, which is part of each stored session's signature."""

    def _get_session_from_db(self) -> Session | None:
        found = first(rows_where(Session, pk=self.session_key, expire_date__gt=timezone.now()))
        if found is None:
            self._session_key = None  # A key that a client made up must never be stored.
        return found
