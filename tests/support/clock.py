"""A clock that a test sets, in its own process and in the workers that it starts.

It moves Django's `timezone.now`, by an offset that it keeps in a file. Time runs on from there.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path


class Clock:
    def __init__(self, path):
        self.path = Path(path)

    def set(self, text):
        offset = datetime.fromisoformat(text) - datetime.now(UTC)
        draft = self.path.with_suffix(".new")
        draft.write_text(str(offset.total_seconds()))
        draft.replace(self.path)

    def as_datetime(self):
        """Returns a class to stand in for `django.utils.timezone.datetime`."""
        path = self.path

        class Shifted(datetime):
            @classmethod
            def now(cls, tz=None):
                seconds = float(path.read_text()) if path.exists() else 0
                return datetime.now(tz) + timedelta(seconds=seconds)

        return Shifted
