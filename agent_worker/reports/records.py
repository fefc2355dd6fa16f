"""Reads the lines of JSON that the hooks in `guest` write for one run of a runner."""

import io
import json
from typing import Literal

from pydantic import BaseModel

from agent_worker.reports.builder import STOPPED_EARLY, UNREADABLE, Builder
from agent_worker.reports.results import Status

LONGEST_LINE = 1024**2


class _Record(BaseModel):
    """A test if it has a status, a load error if it has a prefix, or else the run's end."""

    id: str = ""
    status: Status | None = None
    subtests: list[str] = []
    name: str = ""
    prefix: str | None = None
    file: str = ""
    message: str = ""
    end: Literal["whole", "early", "idle", "unhandled"] | None = None


def read_run(data: bytes, builder: Builder) -> None:
    if data.rstrip().replace(b" ", b"").endswith(b'{"end":"idle"}'):
        return
    builder.has_results = True
    end = None
    lines = io.BytesIO(data)
    while line := lines.readline(LONGEST_LINE):
        try:
            # Python's parser, because pydantic's refuses half of a surrogate pair.
            record = _Record.model_validate(json.loads(line.decode(errors="replace")))
            if record.status:
                builder.add(record.id, record.status, record.file, record.message, record.subtests)
            elif record.prefix is not None:
                builder.add_load_error(record.name, record.prefix, record.file, record.message)
            else:
                end = record.end
                break
        except (ValueError, RecursionError):
            builder.cut_short(UNREADABLE)
            return
    if end == "unhandled":
        builder.cut_short("the runner met an error outside any test")
    elif end != "whole":
        builder.cut_short(STOPPED_EARLY if end else "the runner crashed or was killed")
