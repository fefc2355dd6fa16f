"""Tells cheaply, from change times, that nothing in a workspace has been touched since a mark."""

from agent_worker.sandbox.protocol import STATE, Command, Sandbox

TIMEOUT_SECONDS = 10
MAX_ENTRIES = 20_000
"""Beyond these a snapshot is no slower, since git passes over ignored folders."""
# No program can set a change time. The mark is dated back, so that a change in its own tick counts.
# A linked work tree, or a .git that is no folder, keeps part of the work elsewhere.
_SCRIPT = f"""
mark={STATE}/mark
seen=$({{
    [ -d .git ] && [ ! -L .git ] &&
    find . \\( -cnewer $mark -o -path '*/.git/*worktrees' \\) -printf x -quit -o -printf . &&
    echo end
}} 2>&1 | head -c {MAX_ENTRIES})
case $seen in
    *[!.]*end) ;;
    *end) echo untouched; exit;;
esac
echo > $mark.now && exec touch -r $mark.now -d '-0.01 seconds' $mark
"""


def was_touched(sandbox: Sandbox) -> bool:
    """Says whether any file may have changed since the mark, and if so moves the mark to now."""
    command = Command(["/bin/sh", "-c", _SCRIPT], TIMEOUT_SECONDS, exempt=True, system=True)
    return sandbox.run(command).head != b"untouched\n"
