"""The commands that close and erase tasks, and the policy on a home that has no server."""

import sys

import typer
from django.conf import settings
from django.db.models import F

from agent_worker.errors import TreadleError
from agent_worker.sandbox.protocol import SandboxError
from webapp.accounts.models import User
from webapp.cli.terminal import inert, put, tell
from webapp.threads import retention
from webapp.threads.chores import apply_retention
from webapp.threads.erasing import erase_thread, why_not_erase
from webapp.threads.models import Thread, visible_threads
from webapp.threads.wording import dollars
from webapp.workers.retention import remove_erased_workspaces


def catch_up(owner: User) -> None:
    """Do what a server would have done since the last command, and pass on its warnings."""
    apply_retention()
    # With Redis there are workers for this, and they may not share this host.
    if not settings.CONFIG.redis_url and Thread.objects.filter(erased_at__isnull=False).exists():
        _remove_workspaces()
    own = visible_threads(owner).filter(created_by=owner, erased_at=None)
    for thread in own.filter(warned_at__gt=F("active_at")):
        if due := retention.erasure_due(thread):
            when, short = f"{due:%Y-%m-%d %H:%M} UTC", str(thread.pk)[:8]
            tell(
                f"Task {short} is idle, and will be erased on {when}. A follow-up keeps it.",
                "yellow",
            )


def erase(owner: User, thread: Thread, *, ask: bool) -> None:
    if reason := why_not_erase(owner, thread):
        raise TreadleError(reason)
    if ask and not thread.erased_at:
        _confirm(f"Erase “{thread.title}” for good?")
    erase_thread(owner, thread)
    _finish(thread)


def archive(owner: User, thread: Thread, *, ask: bool) -> None:
    erases = retention.erased_on_close(thread) and not thread.erased_at
    if ask and erases:
        _confirm(f"Archiving erases “{thread.title}” for good. Go on?")
    retention.archive_thread(owner, thread)
    if erases:
        _finish(thread)
    else:
        tell("The task is archived. `treadle list --archived` shows it.")


def unarchive(owner: User, thread: Thread) -> None:
    retention.unarchive_thread(owner, thread)
    tell("The task is on the list.")


def _confirm(question: str) -> None:
    """Only on a terminal, so that a script is never left waiting."""
    if sys.stdin and sys.stdin.isatty():
        typer.confirm(inert(question), abort=True, err=True)


def _finish(thread: Thread) -> None:
    _remove_workspaces()
    thread.refresh_from_db()
    eraser = thread.erased_by.display_name if thread.erased_by else "the team's policy"
    receipt = {
        "Task": thread.pk,
        "Erased": f"{thread.erased_at:%Y-%m-%d %H:%M} UTC, by {eraser}",
        "Started": f"{thread.created_at:%Y-%m-%d %H:%M} UTC, by {thread.created_by.display_name}",
        "Repository": thread.repository.name,
        "Model": thread.model.name,
        "Cost": f"{dollars(thread.cost)} for {thread.tokens:,} tokens",
        "Flags": ", ".join(thread.flags).replace("_", " ") or "none",
        "Base commit": thread.base_commit or "none",
        "Pushed": " ".join(each.sha for each in thread.commits.filter(offered=True)) or "nothing",
    }
    for name, value in receipt.items():
        put(f"{name:<12} {value}")


def _remove_workspaces() -> None:
    try:
        if not remove_erased_workspaces():
            tell("An erased task's workspace is still in use. Its worker removes it.", "yellow")
    except SandboxError as error:
        tell(f"Erased tasks may keep their workspaces until the engine answers. {error}", "yellow")
