"""Tells cheaply, from change times, that nothing in a workspace has been touched since a mark."""

import shlex

from agent_worker.lib.stop import Reason, Stop
from agent_worker.sandbox.protocol import STATE, Command, Sandbox

TIMEOUT_SECONDS = 10
MAX_ENTRIES = 20_000
"""Beyond these a snapshot is no slower, since git passes over ignored folders."""
_MARK = f"{STATE}/mark"
# Prints a dot for each entry, and a g for the repository. No program can set a change time.
# A linked work tree, or a .git that is no folder, keeps part of the work elsewhere.
_LOOK = shlex.split(f"""
find . ( -cnewer {_MARK} -o -path */.git/*worktrees ) -printf x -quit
    -o -path ./.git -type d -printf g -o -printf .
""")
# The mark is dated back, so that a change in its own tick counts.
_MOVE = f"echo > {_MARK}.now && exec touch -r {_MARK}.now -d '-0.01 seconds' {_MARK}"


class Mark:
    def __init__(self) -> None:
        self._is_too_large = False

    def move(self, sandbox: Sandbox) -> None:
        """Moves the mark to now."""
        if not self._is_too_large:
            sandbox.run(_command(["/bin/sh", "-c", _MOVE]))

    def was_touched(self, sandbox: Sandbox) -> bool:
        """Says whether any file may have changed since the mark."""
        if self._is_too_large:
            return True
        enough, seen = Stop(), bytearray()

        def count(printed: bytes) -> None:
            seen.extend(printed)
            if len(seen) >= MAX_ENTRIES:
                enough.request(Reason.CANCELLED)

        looked = sandbox.run(_command(_LOOK), enough, count)
        self._is_too_large = len(looked.head) >= MAX_ENTRIES
        return self._is_too_large or not looked.ok or looked.head.strip(b".") != b"g"


def _command(argv: list[str]) -> Command:
    return Command(argv, TIMEOUT_SECONDS, keep=MAX_ENTRIES, exempt=True, system=True)
