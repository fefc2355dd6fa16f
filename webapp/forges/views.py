from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role
from webapp.forges import actions, signing
from webapp.forges.forms import ConnectionForm
from webapp.forges.gitea import Gitea
from webapp.forges.github import GitHub
from webapp.forges.gitlab import GitLab
from webapp.forges.models import Connection
from webapp.lib.forms import errors_on
from webapp.lib.views import errors_as_messages

_HOOK_EVENTS = {"gitea": Gitea.HOOK_EVENTS, "gitlab": GitLab.HOOK_EVENTS}


def managed_connection(request: SignedInRequest, pk: int) -> Connection:
    return get_object_or_404(current_team(request.user, Role.ADMIN).connections, pk=pk)


@require_safe
def choose(request: SignedInRequest) -> HttpResponse:
    current_team(request.user, Role.ADMIN)
    return render(request, "forges/choose.html")


def connect(request: SignedInRequest, kind: str) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    if kind not in Connection.Kind.values:
        raise Http404
    blank = Connection(kind=kind)
    form = ConnectionForm(request.POST or None, blank)
    if form.is_valid():
        with errors_on(form):
            made = actions.connect(request.user, team, kind=kind, **form.cleaned_data)
            messages.success(request, f"Connected {made.name} as {made.account_login}.")
            return redirect("forge_pick", made.pk)
    return render(request, "forges/connect.html", {"form": form, "connection": blank})


@never_cache
def edit(request: SignedInRequest, pk: int) -> HttpResponse:
    connection = managed_connection(request, pk)
    form = ConnectionForm(request.POST or None, connection)
    if form.is_valid():
        with errors_on(form):
            actions.edit_connection(request.user, connection, **form.cleaned_data)
            messages.success(request, f"Saved the connection to {connection.name}.")
            return redirect("settings")
    return _page(request, connection, form)


@require_POST
@never_cache
def change_signing(request: SignedInRequest, pk: int) -> HttpResponse:
    user, connection = request.user, managed_connection(request, pk)
    with errors_as_messages(request):
        match request.POST.get("do"):
            case "key":
                signing.make_key(user, connection, request.POST.get("replaces", ""))
            case "on" | "off" as wanted:
                signing.set_signing(user, connection, on=wanted == "on")
            case "answer":
                said = signing.answer_challenge(user, connection, request.POST.get("challenge", ""))
                return _page(request, connection, ConnectionForm(None, connection), said)
        return redirect(reverse("forge", args=[pk], fragment="commits"))
    return redirect("forge", pk)


def _page(
    request: SignedInRequest, connection: Connection, form: ConnectionForm, signature: str = ""
) -> HttpResponse:
    site = settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")
    context = {
        "form": form,
        "connection": connection,
        "repositories": connection.repositories.filter(detached=False).order_by("name"),
        "signature": signature,
        "hook_url": site + connection.hook_path,
        "is_public": bool(settings.PUBLIC_URL),
        "events": _HOOK_EVENTS.get(connection.kind, GitHub.HOOK_EVENTS),
    }
    return render(request, "forges/edit.html", context)
