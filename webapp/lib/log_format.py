"""How a log record is written: as a line for people, or as JSON."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# Libraries' extra fields are dropped, since they can hold whole requests.
_EXTRAS = ("thread_id", "turn_id", "status")

_context: ContextVar[Mapping[str, object]] = ContextVar("log_context")


@contextmanager
def logging_with(**fields: object) -> Iterator[None]:
    """Adds the fields to each record that the block logs."""
    token = _context.set({**_context.get({}), **fields})
    try:
        yield
    finally:
        _context.reset(token)


def formatter(style: str) -> logging.Formatter:
    return _AsJson() if style == "json" else _AsText()


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record), default=str)


class _AsText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Indents a record's later lines, so that no text can pass for a record."""
        fields = _fields(record)
        head = [fields.pop("timestamp"), fields.pop("level").upper(), f"{fields.pop('logger')}:"]
        first, *rest = f"{fields.pop('event')}\n{fields.pop('exception', '')}".rstrip().split("\n")
        line = " ".join([*head, first, *(f"{name}={value}" for name, value in fields.items())])
        escaped = (_CONTROLS.sub(lambda match: ascii(match[0])[1:-1], x) for x in [line, *rest])
        return "\n    ".join(escaped)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields: dict[str, Any] = {"event": record.getMessage()}
    if record.stack_info:
        fields["stack_info"] = record.stack_info
    fields |= {
        "timestamp": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
        "level": record.levelname.lower(),
        "logger": record.name,
        **_context.get({}),
        **{name: getattr(record, name) for name in _EXTRAS if hasattr(record, name)},
    }
    if record.exc_info and record.exc_info[1]:
        fields["exception"] = logging.Formatter().formatException(record.exc_info)
    elif record.exc_text:  # The traceback without content that log_filter.py has made.
        fields["exception"] = record.exc_text
    return fields
