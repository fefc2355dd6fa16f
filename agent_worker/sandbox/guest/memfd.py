"""Opens a file that lives only in memory. The host uses it too."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

_CLOSE_ON_EXEC = 1


def memory_file() -> BinaryIO:
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("treadle"), "w+b")
    # A Python that was built for old C libraries, as conda's is, lacks the function.
    import ctypes

    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"treadle", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return os.fdopen(descriptor, "w+b")
