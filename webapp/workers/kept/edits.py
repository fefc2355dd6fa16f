"""Checkpoints what changes in a kept sandbox apart from the agent's calls, and says who did it.

A checkpoint belongs to a turn, so these go in a turn of their own that no worker runs. It is never
`Thread.turn`. If the agent is at work, its next checkpoint takes that turn's place.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from django.utils import timezone

from agent_worker.events import Edited, Notice
from agent_worker.lib.text import clean_text
from agent_worker.workspace.parts import name_some
from webapp.accounts.models import User
from webapp.lib import disk
from webapp.lib.db.connections import release_connection
from webapp.repos.source import Source
from webapp.threads import record, sandboxes
from webapp.threads.live import announce
from webapp.threads.models import Job, Status, Thread, Turn
from webapp.threads.results import outcome
from webapp.workers.turn.lease import LeaseLost
from webapp.workers.workspace import checkpoints
from webapp.workers.workspace.saving import Saver

if TYPE_CHECKING:
    from webapp.workers.kept.kept import Kept

MAX_NAMED = 200


class Editor(NamedTuple):
    user: User
    paths: frozenset[str]
    """The files that they are writing. Empty for a command, which may change any."""


def save_edits(kept: "Kept", editors: Sequence[Editor]) -> bool:
    """Makes a checkpoint if anything has changed since the last, and says whether it did."""
    thread = _current(kept)
    disk.require_room()
    replaced = _latest_if_edit(thread)
    saver = Saver(thread, Source(thread.repository), kept.masker, replaced, lists_changes=True)
    release_connection()
    stored = saver.save(kept.sandbox, thread.checkpoint_digest, at_once=bool(editors))
    if not (thread.checkpoint or saver.has_work):
        stored = None
    if not (stored or thread.unsaved_edits or (thread.unsaved_calls and not kept.agent_is_working)):
        return False
    with kept.writing() as locked:
        if locked.workspace != kept.launch.files.id:
            raise LeaseLost
        if stored:
            with_agent = kept.agent_is_working or locked.unsaved_calls > 0
            events = _attribute(saver.changed, editors, with_agent=with_agent)
            _record(locked, stored, events, editors)
        locked.unsaved_edits = False
        if not kept.agent_is_working:  # Or a call that is running could yet change more.
            locked.unsaved_calls = 0
        if editors and not locked.under_way:
            locked.active_at = timezone.now()
        locked.save(update_fields=["checkpoint", "unsaved_edits", "unsaved_calls", "active_at"])
        outcome.refresh(locked, "edit")
        announce.thread_changed(locked, in_list=True)
    return True


def is_finished(kept: "Kept") -> bool:
    """Says whether the agent has answered, and the checkpoint has all of its work."""
    thread = _current(kept)
    request = outcome.last_request(thread)
    has_answered = request is not None and request.outcome == Status.COMPLETED
    return has_answered and not thread.has_unsaved_work


def note_late_changes(kept: "Kept") -> None:
    """Names the files that have changed since the checkpoint, and leaves that as it is."""
    thread = _current(kept)
    disk.require_room()
    saver = Saver(thread, Source(thread.repository), kept.masker, None, lists_changes=True)
    release_connection()
    saver.save(kept.sandbox, thread.checkpoint_digest)  # The sweep for orphans takes its files.
    if saver.changed:
        text = (
            f"After the answer, a process in the sandbox changed {name_some(saver.changed)}. "
            "That is not in the task's changes."
        )
        with kept.writing() as locked:
            record.add_events(locked, [Notice(text=clean_text(text))])


def note_unsaved(kept: "Kept", reason: str) -> None:
    """Records that the files hold edits which no checkpoint has, and says so once."""
    with kept.writing() as locked:
        if not locked.unsaved_edits:
            locked.unsaved_edits = True
            notice = Notice(text=f"The edits in the sandbox are not saved in the task. {reason}")
            record.add_events(locked, [notice], "unsaved_edits")
            sandboxes.tell_model(locked, "A person has changed files in the workspace by hand.")
            outcome.refresh(locked)


def _current(kept: "Kept") -> Thread:
    ours = Thread.objects.filter(pk=kept.thread.pk, sandbox__lease=kept.lease.token)
    if (thread := ours.select_related("repository", "checkpoint").first()) is None:
        raise LeaseLost
    return thread


def _latest_if_edit(thread: Thread) -> Turn | None:
    """Returns the turn to reuse, so that a run of edits makes one checkpoint."""
    latest = thread.turns.order_by("pk").last()
    return latest if latest and latest.job == Job.EDIT else None


def _attribute(changed: list[str], editors: Sequence[Editor], *, with_agent: bool) -> list[Edited]:
    """Gives each file to whoever wrote it, or else to those whose commands were running."""
    events = []
    for editor in (each for each in editors if each.paths):
        # A submodule is listed as one entry.
        own = [p for p in sorted(editor.paths) if any(_is_in(p, each) for each in changed)]
        changed = [each for each in changed if not any(_is_in(path, each) for path in own)]
        events.append(_event([editor.user], own))
    if at_terminals := [each.user for each in editors if not each.paths]:
        events.append(_event(at_terminals, changed, with_agent=with_agent))
    elif not with_agent:
        events.append(_event([], changed))
    return [event for event in events if event.files]


def _is_in(path: str, entry: str) -> bool:
    return path == entry or path.startswith(f"{entry}/")


def _event(users: list[User], files: list[str], *, with_agent: bool = False) -> Edited:
    return Edited(
        author=" and ".join(dict.fromkeys(user.display_name for user in users)),
        files=[clean_text(path) for path in files[:MAX_NAMED]],
        more=len(files[MAX_NAMED:]),
        with_agent=with_agent,
    )


def _record(
    locked: Thread, stored: checkpoints.Stored, events: list[Edited], editors: Sequence[Editor]
) -> None:
    author = editors[-1].user if editors else locked.created_by
    turn = _latest_if_edit(locked) or Turn(thread=locked, job=Job.EDIT, started_by=author)
    turn.outcome, turn.ended_at = Status.COMPLETED, timezone.now()
    if events:
        record.add_events(locked, events)
        turn.last_event = locked.last_event
        # A fork can start here, but not in the middle of a turn.
        turn.window = 0
        if not locked.under_way:
            record.mark_place(locked, turn)
    for event in events:
        sandboxes.tell_model(locked, event.for_model)
    turn.save()
    # The files that this replaces are left to the sweep for orphans: a turn may be reading them.
    locked.checkpoint, _ = locked.checkpoints.update_or_create(turn=turn, defaults=stored)
