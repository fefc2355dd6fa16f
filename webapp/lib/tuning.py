"""Tunes the interpreter, for a quick start and for serving on many threads."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def collect_rarely() -> None:
    """Spares a process that is starting, and makes little garbage, hundreds of collections."""
    gc.set_threshold(20_000)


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


def tune_gc() -> None:
    """Makes collections rarer and cheaper. Call it once everything is imported."""
    # Otherwise each full collection walks all of Django while every thread and socket waits.
    gc.collect()
    gc.freeze()
    collect_rarely()
    # A turn releases the interpreter at each statement while it holds SQLite's write lock, so how
    # soon it gets it back bounds the steps of all turns.
    sys.setswitchinterval(0.0002)
