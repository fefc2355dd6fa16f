"""Writes to the terminal. Others' text stays text: no markup or escape code gets through."""

import io
import json
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import typer
from rich.console import Console

from agent_worker.errors import TreadleError

NO_CHECKS = {"outcome": "none", "results": []}
NO_USAGE = {"input_tokens": 0, "cached_tokens": 0, "cache_write_tokens": 0, "output_tokens": 0}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def inert(text: str) -> str:
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r\n", "\n"))


@cache
def console(*, stderr: bool) -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):  # As on stderr, for a locale that lacks a letter.
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def tell(text: str, style: str = "") -> None:
    """Prints progress or an error on stderr."""
    console(stderr=True).print(inert(text), style=style)


def put(text: str, style: str = "") -> None:
    """Prints a result on stdout."""
    console(stderr=False).print(inert(text), style=style)


def confirm(question: str) -> None:
    """Asks for confirmation, but only on a terminal, so that a script is never left waiting."""
    if sys.stdin and sys.stdin.isatty():
        typer.confirm(inert(question), abort=True, err=True)


def agrees(question: str) -> bool:
    """Asks for a yes or no. Without a terminal, or at Ctrl-C, the answer is no."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    # Following a task catches these, which would leave no way out of the question.
    endings = (signal.SIGINT, signal.SIGTERM)
    before = {number: signal.signal(number, signal.default_int_handler) for number in endings}
    try:
        typer.echo(f"{inert(question)} [y/N] ", nl=False, err=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except KeyboardInterrupt:
        typer.echo(err=True)
        return False
    except OSError:  # The terminal was closed.
        return False
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def report_errors(as_json: bool = False) -> Iterator[None]:
    """Reports an error that the user can fix in one sentence, without a traceback."""
    try:
        yield
    except Exception as raised:
        error = _as_full_disk(raised) or raised
        if not _is_expected(error):
            raise
        if as_json:
            result: dict[str, object] = {
                "thread": None,
                "status": "failed",
                "answer": None,
                "error": str(error),
            }
            result |= {"outcome": "failed", "checks": NO_CHECKS, "seen": None, "usage": NO_USAGE}
            print(json.dumps(result))
        tell(str(error), "red")
        raise typer.Exit(1) from None


def _as_full_disk(error: Exception) -> Exception | None:
    """Names a full disk as the cause, in a command that has opened a home."""
    disk = sys.modules.get("webapp.lib.disk")
    is_ours = isinstance(error, typer.Exit | typer.Abort) or _is_expected(error)
    return disk.as_full_disk(error) if disk and not is_ours else None


def _is_expected(error: Exception) -> bool:
    """Says whether the error is for the user. It imports no Django, which clients never load."""
    django = sys.modules.get("django.core.exceptions")
    theirs = (django.ImproperlyConfigured, django.PermissionDenied) if django else ()
    return isinstance(error, (TreadleError, *theirs))
