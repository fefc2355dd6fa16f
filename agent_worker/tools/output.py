"""Turns what a command printed into text of a bounded size."""

import re
import time

from agent_worker.masking import Masker
from agent_worker.sandbox.protocol import Finished
from agent_worker.tools.base import ShowOutput, Surroundings

LIVE_BYTES = 16_000

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([A-Z0-9])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def readable(data: bytes) -> str:
    """Without terminal escapes, and with other control characters spelled out."""
    text = _ESCAPES.sub("", data.decode(errors="replace"))
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def bounded(finished: Finished, around: Surroundings) -> str:
    """The output, and then what it alone would not show: that a limit was reached."""
    return _ends(finished, around) + "".join(f"\n[{limit}]" for limit in finished.limits)


def _ends(finished: Finished, around: Surroundings) -> str:
    """The start and end of the output. It is masked first, so that no cut splits a secret."""
    pieces = [finished.head, finished.tail] if finished.skipped else [finished.head + finished.tail]
    data = b"".join(around.masker.mask(readable(piece)).encode() for piece in pieces)
    if len(data) <= around.output_bytes and not finished.skipped:
        return data.decode()
    half = min(around.output_bytes, len(data)) // 2
    cut = len(data) - 2 * half + finished.skipped
    head, tail = (part.decode(errors="ignore") for part in (data[:half], data[len(data) - half :]))
    return f"{head}\n[... {cut} bytes cut from the middle of this output ...]\n{tail}"


class LiveOutput:
    """Shows the end of a running command's output, at a pace that a page can follow."""

    INTERVAL_SECONDS = 0.05

    def __init__(self, masker: Masker, show: ShowOutput) -> None:
        self._masker = masker
        self._show = show
        self._recent = b""
        self._changed = False
        self._shown_at = time.monotonic()

    def __call__(self, chunk: bytes) -> None:
        # Twice what is shown, so that a secret at the edge is still whole when it is masked.
        self._recent = (self._recent + chunk)[-2 * LIVE_BYTES :]
        self._changed |= bool(chunk)
        if self._changed and time.monotonic() - self._shown_at >= self.INTERVAL_SECONDS:
            self._show(self._masker.mask_unfinished(readable(self._recent))[-LIVE_BYTES:])
            self._changed, self._shown_at = False, time.monotonic()
