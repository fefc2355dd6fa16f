from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from webapp.accounts.access import SignedInRequest
from webapp.lib.forms import errors_on
from webapp.lib.views import errors_as_messages
from webapp.notifications import actions
from webapp.notifications.channels import OFF
from webapp.notifications.models import Kind
from webapp.notifications.schemas import NotificationChange, NotificationSettings
from webapp.notifications.watching import note_watching
from webapp.threads.models import visible_threads

_HINTS = {
    Kind.NEEDS_YOU: "A task waits for an approval, a pick or a go-ahead, or a schedule has paused. "
    "It is held back while you are watching the task.",
    Kind.FAILED: "A turn, a check, CI or publishing has failed, or a task has stopped at a limit.",
    Kind.READY: "A task has ended, and there is something for you to read.",
}


class ChannelsForm(forms.Form):
    def __init__(self, data: QueryDict | None, now: NotificationSettings) -> None:
        super().__init__(data, initial=now.model_dump())
        choices = [
            (each.name, f"{each.label} (not set up)" if each.unavailable else each.label)
            for each in now.channels
        ]
        for kind, hint in _HINTS.items():
            self.fields[kind.value] = forms.ChoiceField(
                label=kind.label, help_text=hint, choices=[*choices, (OFF, "Off")]
            )


def preferences(request: SignedInRequest) -> HttpResponse:
    now = actions.settings_of(request.user)
    form = ChannelsForm(request.POST or None, now)
    if form.is_valid():
        with errors_on(form):
            actions.choose_channels(request.user, NotificationChange(**form.cleaned_data))
            messages.success(request, "Saved.")
            return redirect("notifications")
    return render(request, "notifications/preferences.html", {"form": form, "now": now})


@require_POST
def send_test(request: SignedInRequest) -> HttpResponse:
    with errors_as_messages(request):
        actions.send_test(request.user, request.POST.get("channel", ""))
        messages.success(request, "Sent a test.")
    return redirect("notifications")


@require_POST
def watching(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = get_object_or_404(visible_threads(request.user), pk=pk, erased_at=None)
    note_watching(request.user, thread)
    return HttpResponse(status=204)
