"""Tells, before each step, which of an environment's scripts must run again."""

import shlex

from agent_worker.environment.snapshot import act
from agent_worker.lib.stop import Stop
from agent_worker.sandbox.backend import OwnedSandbox
from agent_worker.sandbox.guest.setup_outputs import LISTING, LOCK_FILE, LOCKS, RESUMED
from agent_worker.sandbox.protocol import HOME, STATE, Command

TIMEOUT_SECONDS = 60
# Describes every file that the answer depends on. No program can set a change time.
_DESCRIBE = f"""
export GIT_DIR={STATE}/git GIT_WORK_TREE=. LC_ALL=C
unset HOME
git {shlex.join(LISTING)} | grep -zE "$1" |
    xargs -0 stat -Lc '%n %i %s %z' -- {HOME}/{LOCKS} {RESUMED} 2>/dev/null
echo "${{PIPESTATUS[@]}}"
"""
# grep may find nothing, and a file may be missing.
_WHOLE = tuple(b"0 %d %d\n" % (grep, stat) for grep in (0, 1) for stat in (0, 123))


class DueScripts:
    """Asks the sandbox's Python, which takes several steps' time, only if a file has changed."""

    def __init__(self) -> None:
        self._known: tuple[object, bytes] | None = None
        self._due: list[bytes] = []

    def find(self, sandbox: OwnedSandbox, stop: Stop) -> list[bytes]:
        """Returns b"setup" if lock files have changed, and b"resume" in a restarted sandbox."""
        argv = ["bash", "-c", _DESCRIBE, "describe", LOCK_FILE.pattern]
        listed = sandbox.run(Command(argv, TIMEOUT_SECONDS, system=True, exempt=True), stop)
        is_whole = not listed.tail and listed.head.endswith(_WHOLE)
        now = (sandbox.run_id, listed.head)
        if not (is_whole and now == self._known):
            asked = act(sandbox, "due", stop)
            self._known, self._due = now if asked.ok else None, asked.head.split()
        return list(self._due)
