"""The page that sets a task's attempts side by side, and the websocket that keeps it current."""

import asyncio
import time
from collections.abc import Mapping
from uuid import UUID

from channels.db import database_sync_to_async
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from webapp.accounts.access import SignedInRequest, has_role
from webapp.accounts.models import Role
from webapp.accounts.page_team import show_team
from webapp.comparisons.actions import compare_again
from webapp.pages.consumers import PageConsumer, Update
from webapp.pages.side_by_side import SideBySide
from webapp.pages.task_actions import command
from webapp.pages.tasks import visible_task
from webapp.threads.live.subscriptions import Listener
from webapp.threads.models import Erased, Thread, find_thread
from webapp.threads.read_audit import note_opening, note_reading

PAUSE_SECONDS = 0.5


@require_safe
@never_cache
def page(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_task(request, pk)
    if thread.race is None or thread.erased_at:
        return redirect(thread)
    show_team(request.user, thread.team)
    for each in thread.race.attempts.all():
        note_opening(request.user, each)
    can_write = has_role(request.user, thread.team, Role.MEMBER)
    parts = SideBySide(can_write=can_write).parts(thread.race)
    numbers = range(1, thread.race.size + 1)
    context = {
        "thread": thread,
        "summary": parts["summary"],
        "attempts": [(number, parts[f"attempt-{number}"]) for number in numbers],
        "diffs": [(number, parts[f"diff-{number}"]) for number in numbers],
    }
    return render(request, "comparisons/page.html", context)


@command
def compare(request: SignedInRequest, thread: Thread) -> None:
    compare_again(request.user, thread)


class ComparisonConsumer(PageConsumer):
    _read_at = 0.0

    def admit(self) -> int:
        thread = self._thread()
        attempts = list(thread.race.attempts.all()) if thread.race else []
        for each in attempts:
            note_reading(self.user, each)
        self._watched = [each.pk for each in attempts]
        self._page = SideBySide(can_write=False)
        return thread.team_id

    def topics(self) -> Mapping[str, Listener]:
        return {f"changed {pk}": self.changed for pk in self._watched}

    async def read(self, stale: bool) -> Update:
        await asyncio.sleep(self._read_at + PAUSE_SECONDS - time.monotonic())
        self._read_at = time.monotonic()
        parts = await database_sync_to_async(self._render, thread_sensitive=False)()
        if parts is None:
            return {"gone": True}
        changed = self.if_changed(**parts)
        return {"parts": changed} if changed else {}

    def _render(self) -> dict[str, str] | None:
        session = self.scope["session"]
        if not session.exists(session.session_key or ""):  # Signed out since.
            raise PermissionDenied
        thread = self._thread()
        self._page.can_write = has_role(self.user, thread.team, Role.MEMBER)
        try:
            return self._page.parts(thread.race) if thread.race else None
        except Erased:
            return None

    def _thread(self) -> Thread:
        try:
            return find_thread(self.user, self.scope["url_route"]["kwargs"]["pk"])
        except Thread.DoesNotExist:
            raise PermissionDenied from None
