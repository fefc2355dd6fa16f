from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role, teams_of
from webapp.forges.models import Connection
from webapp.forges.protocol import BadHook, ForgeError
from webapp.pulls import actions, deliveries, linking
from webapp.pulls.forms import LinkForm, WorkflowForm
from webapp.pulls.models import Delivery, StatusComment, Workflow, workflow_of
from webapp.repos.views import managed_repository

DELIVERIES_A_PAGE = 50


@csrf_exempt
@login_not_required
@require_POST
def hook(request: HttpRequest, name: UUID) -> HttpResponse:
    connection = get_object_or_404(Connection, hook_name=name)
    try:
        deliveries.receive(connection, request.headers, request.body)
    except BadHook as error:
        return HttpResponse(str(error), "text/plain; charset=utf-8", status=401)
    except ForgeError as error:  # The next poll makes up for it.
        return HttpResponse(str(error), "text/plain; charset=utf-8", status=503)
    return HttpResponse(status=202)


@require_safe
def delivery_list(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user, Role.ADMIN)
    rows = Delivery.objects.filter(connection__team=team).select_related("repository")
    rows = rows.exclude(event=deliveries.POLL, problem="", triggers=None)
    rows = rows.prefetch_related("triggers").order_by("-received_at")
    ours = {"repository__team": team, "repository__detached": False}
    workflows = Workflow.objects.filter(**ours).exclude(repository__connection=None)
    context = {
        "deliveries": Paginator(rows, DELIVERIES_A_PAGE).get_page(request.GET.get("page")),
        "workflows": workflows.select_related("repository").order_by("repository__name"),
        "unwritten": StatusComment.objects.filter(**ours).exclude(problem="").order_by("-pk")[:10],
    }
    return render(request, "pulls/deliveries.html", context)


def workflow(request: SignedInRequest, pk: int) -> HttpResponse:
    repository = managed_repository(request, pk)
    form = WorkflowForm(request.POST or None, workflow_of(repository))
    if form.is_valid():
        actions.save_workflow(request.user, form.instance, form.changed_columns)
        messages.success(request, "Saved.")
        return redirect("repository", pk)
    title = f"Publishing on {repository.name}"
    return render(request, "form_page.html", {"title": title, "form": form})


def link(request: SignedInRequest, pk: int) -> HttpResponse:
    user = request.user
    connection = get_object_or_404(Connection, pk=pk, team__in=teams_of(user))
    if request.method == "POST":
        actions.unlink(user, connection)
        return redirect("forge_link", pk)
    form = LinkForm(request.GET if "login" in request.GET else None)
    login = form.cleaned_data["login"] if form.is_valid() else ""
    identities = user.identities.filter(connection=connection)
    context = {
        "connection": connection,
        "identities": identities,
        "form": form,
        "code": login and linking.code_for(connection, user.pk, login),
        "is_linked": identities.filter(login__iexact=login).exists(),
    }
    return render(request, "pulls/link.html", context)
