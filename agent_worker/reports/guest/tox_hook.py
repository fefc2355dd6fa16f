"""Passes the hooks on to the environments that tox makes, from which it keeps PYTHONPATH."""

from __future__ import annotations

import subprocess
from typing import Any


def attach(_: Any, watcher: Any) -> None:
    start = subprocess.Popen.__init__

    def start_with_hooks(self: Any, *arguments: Any, **options: Any) -> None:
        if env := options.get("env"):
            folders = filter(None, [env.get("PYTHONPATH"), f"{watcher.folder}/python"])
            options["env"] = {**env, "PYTHONPATH": ":".join(folders)}
        start(self, *arguments, **options)

    subprocess.Popen.__init__ = start_with_hooks  # type: ignore[method-assign]
