"""Names the calls whose changes a workspace lacks when it is rebuilt from an older checkpoint."""

from itertools import islice

from agent_worker.events import SCRIPTS, CallStarted
from webapp.threads.models import Job, Thread
from webapp.threads.record import newest_first

MAX_NAMED = 100
TITLE_CHARACTERS = 160
_CHANGE_NOTHING = ("update_plan", "view_image")


def describe_lost_calls(thread: Thread) -> str:
    """Returns a list of the lost calls for the model and the page, or "" if there are none."""
    started = (each for each in newest_first(thread) if isinstance(each, CallStarted))
    unsaved = islice((each for each in started if each.tool not in SCRIPTS), thread.unsaved_calls)
    lost = [each for each in unsaved if each.tool not in _CHANGE_NOTHING][::-1]
    if not lost:
        return ""
    lines = [f"- {each.tool}: {_one_line(each.title)}" for each in lost[:MAX_NAMED]]
    if later := len(lost[MAX_NAMED:]):
        lines.append(f"- and all {later} later calls")
    finding = "so it lacks what these calls did to files."
    # A person's edit saves the whole workspace, with whatever the calls had done by then.
    if thread.checkpoint and thread.checkpoint.turn.job == Job.EDIT:
        finding = "so it may lack what these calls did to files. Look before you repeat one."
    lead = (
        f"Treadle rebuilt the workspace from an older checkpoint, {finding} "
        "They are not run again by themselves, and what they did elsewhere stands:"
    )
    return "\n".join([lead, *lines])


def _one_line(title: str) -> str:
    line = " ".join(title.split())
    return line if len(line) <= TITLE_CHARACTERS else f"{line[:TITLE_CHARACTERS]}…"
