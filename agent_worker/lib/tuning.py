"""Tunes the interpreter, for a quick start and for serving on many threads."""

import gc
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

USUAL_OPEN_FILES = 1024
FILES_PER_SLOT = 16

describes_api = True
"""Whether schemas read their fields' docstrings, for which pydantic parses their source again."""


def allow_open_files(slots: int) -> None:
    """Raises the limit on open files as far as these slots need and the system allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = USUAL_OPEN_FILES + FILES_PER_SLOT * slots
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a ceiling that it does not report.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def collect_rarely() -> None:
    """Spares a process that is starting, and makes little garbage, hundreds of collections."""
    gc.set_threshold(100_000)


@contextmanager
def loading_code() -> Iterator[None]:
    """Keeps the garbage collector off what the block imports, which lives as long as we do."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def skip_unused_imports() -> None:
    """Has httpx do without its own command line, which it loads if Click and Rich are installed."""
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def skip_pydantic_plugins() -> None:
    """Spares pydantic a look through every installed package. Treadle uses no plugin."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def tune_gc() -> None:
    """Makes collections rarer and cheaper. Call it once everything is imported."""
    # Otherwise each full collection walks all of Django while every thread and socket waits.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    # A turn releases the interpreter at each statement while it holds SQLite's write lock, and
    # should get it back soon. Every waiting thread wakes this often, so less costs more CPU.
    sys.setswitchinterval(0.002)
