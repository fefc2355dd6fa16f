"""Reads the prompt from the command line or from stdin."""

import sys

from agent_worker.errors import TreadleError
from agent_worker.lib.decoding import decode
from agent_worker.lib.text import replace_surrogates

MAX_BYTES = 4 * 1024**2


def read_prompt(argument: str | None) -> str:
    """Returns the argument, or stdin if there is none. A script's stdin may never close."""
    if argument is not None and argument != "-":
        is_text = replace_surrogates(argument) == argument  # They stand for bytes that are not.
        return argument if is_text else _text(argument.encode(errors="surrogateescape"))
    if sys.stdin is None or (argument is None and sys.stdin.isatty()):
        raise TreadleError("Say what to do: give a prompt, or pipe one in.")
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise TreadleError("The prompt is too long. Commit long material, and name its file.")
    return _text(data)


def _text(data: bytes) -> str:
    try:
        return decode(data, errors="strict")
    except UnicodeDecodeError:
        raise TreadleError(
            "The prompt is not text in a known encoding. Save it as UTF-8."
        ) from None
