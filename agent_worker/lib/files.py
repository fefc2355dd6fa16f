"""Writes a file whole or not at all."""

import os
import uuid
from pathlib import Path


def write_atomically(path: Path, text: str, mode: int = 0o600) -> None:
    """Replaces the file. A full disk or a crash leaves it as it was."""
    draft = path.with_name(f".{path.name}-{uuid.uuid4().hex}")
    try:
        draft.touch(0o600)
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
