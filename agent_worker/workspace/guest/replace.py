"""Replaces text in the workspace's files."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import Any


def main(request: dict[str, Any]) -> None:
    for path, old, new in request["replacements"]:
        file = Path(request["workspace"], path)
        mode = file.lstat().st_mode
        if stat.S_ISREG(mode):
            file.chmod(mode | stat.S_IWUSR)
            before = file.read_bytes()
            try:
                _overwrite(file, before.replace(os.fsencode(old), os.fsencode(new)))
            except OSError:
                _overwrite(file, before)
                raise
            finally:
                file.chmod(mode)


def _overwrite(file: Path, content: bytes) -> None:
    """Gives up none of the file's space until it is written, so a full disk can take it back."""
    with file.open("r+b") as opened:
        opened.write(content)
        opened.truncate()
