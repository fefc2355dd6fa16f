"""Reads the prompt from the command line or from stdin."""

import json
import os
import sys

from agent_worker.errors import TreadleError

MAX_BYTES = 4 * 1024**2


def read_prompt(argument: str | None) -> str:
    """Stdin is left alone where there is an argument, since a script's may never close."""
    if argument not in (None, "-"):
        return _decoded(os.fsencode(str(argument)), sys.getfilesystemencoding())
    if sys.stdin is None or (argument is None and sys.stdin.isatty()):
        raise TreadleError("Say what to do: give a prompt, or pipe one in.")
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise TreadleError("The prompt is too long. Commit long material, and name its file.")
    return _decoded(data, json.detect_encoding(data))  # Tells UTF-8, -16 and -32 apart.


def _decoded(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TreadleError(
            f"Line {line} of the prompt is not UTF-8. Convert it, for instance with "
            "`iconv -f windows-1252 -t utf-8`."
        ) from None
