"""How the time of a page grows with the data behind it."""

import json
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack

from tests.support import servers

DATABASES = {"embedded": "SQLite", "team": "PostgreSQL"}


def measure(options: Namespace) -> Iterator[list[str]]:
    threads = round(100_000 * options.scale)
    found = [_times(mode, options.scale) for mode in options.modes]
    sizes = f"From 100 to {threads:,} tasks, or to {threads // 10:,} items"
    yield [sizes, *(DATABASES[mode] for mode in options.modes), "Queries"]
    for rows in zip(*found, strict=True):
        cells = [
            f"{few[0]:.0f} → {many[0]:.0f} ms ({many[0] / few[0]:.1f})" for _, few, many in rows
        ]
        name, few, many = rows[0]
        yield [name, *cells, f"{few[1]} → {many[1]}"]


def _times(mode: str, scale: float) -> list[tuple[str, list[float], list[float]]]:
    with ExitStack() as stack:
        url = f"{stack.enter_context(servers.postgres())}/postgres" if mode == "team" else ""
        env = os.environ | {"DJANGO_SETTINGS_MODULE": "webapp.settings", "REDIS_URL": ""}
        env |= {
            "DATABASE_URL": url,
            "TREADLE_HOME": stack.enter_context(tempfile.TemporaryDirectory()),
        }
        argv = [sys.executable, "-m", "benchmarks.page_times", str(scale)]
        return json.loads(subprocess.check_output(argv, env=env))
