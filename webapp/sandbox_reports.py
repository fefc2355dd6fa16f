"""What each worker's host found when it last checked its sandbox."""

import socket
from contextlib import suppress
from datetime import datetime

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError

_FOLDER = "sandbox-reports"
_KEPT = 20  # A worker's container has a new host name each time that it is made.


class Report(BaseModel):
    host: str = Field(default_factory=socket.gethostname)
    checked: datetime = Field(default_factory=timezone.now)
    limits: str
    backend: str = ""
    weak_limits: list[str] = []
    failure: str = ""

    def save(self) -> None:
        older = [name for name, report in _stored().items() if report.host != self.host]
        for name in set(_stored()) - set(older[: _KEPT - 1]):
            default_storage.delete(name)
        default_storage.save(f"{_FOLDER}/{self.host}.json", ContentFile(self.model_dump_json()))


def reports() -> list[Report]:
    return list(_stored().values())


def _stored() -> dict[str, Report]:
    """By file name, the newest first."""
    found = {}
    with suppress(FileNotFoundError):
        for file_name in default_storage.listdir(_FOLDER)[1]:
            name = f"{_FOLDER}/{file_name}"
            # Another worker can be replacing it.
            with suppress(FileNotFoundError, ValidationError), default_storage.open(name) as file:
                found[name] = Report.model_validate_json(file.read())
    return dict(sorted(found.items(), key=lambda item: item[1].checked, reverse=True))
