"""The frame of a task's Workspace tab: the state of its sandbox, and opening and ending that."""

from uuid import UUID

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render

from webapp.accounts.access import SignedInRequest
from webapp.pages.task_actions import command
from webapp.pages.tasks import visible_thread
from webapp.threads import actions
from webapp.threads.actions.sandboxes import why_not_open
from webapp.threads.models import Thread
from webapp.threads.sandboxes import state_of


def state(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    context = {
        "thread": thread,
        "sandbox": state_of(thread),
        "refusal": why_not_open(thread),
        "minutes": f"{settings.CONFIG.keep_sandbox_minutes:g}",
    }
    return render(request, "workspace/_state.html", context)


@command
def open_sandbox(request: SignedInRequest, thread: Thread) -> None:
    actions.open_sandbox(request.user, thread)


@command
def end_sandbox(request: SignedInRequest, thread: Thread) -> None:
    actions.end_sandbox(request.user, thread)
