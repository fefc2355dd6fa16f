from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from agent_worker.errors import TreadleError
from agent_worker.workspace.preflight import OUT_OF_REACH
from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role, User
from webapp.forms import errors_on
from webapp.pages import go_back
from webapp.repos import actions
from webapp.repos.forms import AttachForm, LimitForm, McpServerForm, RepositoryForm
from webapp.repos.models import Repository, attached_repositories


def _repository(user: User, pk: int) -> Repository:
    return get_object_or_404(attached_repositories(current_team(user, Role.ADMIN)), pk=pk)


def attach(request: SignedInRequest) -> HttpResponse:
    user = request.user
    team = current_team(user, Role.ADMIN)
    form = AttachForm(request.POST or None, user)
    if form.is_valid():
        with errors_on(form):
            given = form.cleaned_data
            repository = actions.attach_repository(user, team, given["address"], given["token"])
            if toolchains := given.get("toolchains"):
                actions.configure_repository(
                    user, repository, instructions=repository.instructions, toolchains=toolchains
                )
            if not repository.ready:
                return redirect("repository", repository.pk)
            messages.success(request, f"Attached {repository.name}.")
            for subject, finding in repository.preflight:
                if subject == OUT_OF_REACH:
                    messages.warning(request, f"A submodule is out of reach. {finding}")
            return go_back(request)
    return render(request, "repos/attach.html", {"form": form})


def edit(request: SignedInRequest, pk: int) -> HttpResponse:
    repository = _repository(request.user, pk)
    form = RepositoryForm(request.POST or None, request.user, repository)
    if form.is_valid():
        with errors_on(form):
            actions.configure_repository(request.user, repository, **form.cleaned_data)
            messages.success(request, f"Saved {repository.name}.")
            return redirect("settings")
    context = {"form": form, "limit_form": LimitForm(None, repository), "repository": repository}
    return render(request, "repos/edit.html", context)


@require_POST
def limit(request: SignedInRequest, pk: int) -> HttpResponse:
    repository = _repository(request.user, pk)
    form = LimitForm(request.POST, repository)
    if form.is_valid():
        actions.limit_repository(request.user, repository, **form.cleaned_data)
        messages.success(request, f"Saved who may use {repository.name}.")
    else:
        messages.error(request, "Not saved: one of those people is no longer on the list.")
    return redirect("repository", pk)


@require_POST
def check(request: SignedInRequest, pk: int) -> HttpResponse:
    repository = _repository(request.user, pk)
    was_ready = repository.ready
    try:
        actions.inspect_repository(request.user, repository)
    except TreadleError as error:
        messages.error(request, str(error))
    else:
        messages.success(request, f"Treadle can read {repository.name}.")
        if not was_ready:
            return redirect("home")
    return redirect("repository", pk)


@require_POST
def detach(request: SignedInRequest, pk: int) -> HttpResponse:
    repository = _repository(request.user, pk)
    actions.detach_repository(request.user, repository)
    messages.success(request, f"Detached {repository.name}. Its tasks stay readable.")
    return redirect("settings")


def add_mcp_server(request: SignedInRequest, pk: int) -> HttpResponse:
    repository = _repository(request.user, pk)
    form = McpServerForm(request.POST or None)
    if form.is_valid():
        actions.save_mcp_server(request.user, repository, **form.cleaned_data)
        messages.success(request, "Tasks get the server's tools from their next turn.")
        return redirect("repository", pk)
    return render(request, "form_page.html", {"title": "Add an MCP server", "form": form})


@require_POST
def remove_mcp_server(request: SignedInRequest, pk: int, server_pk: int) -> HttpResponse:
    actions.remove_mcp_server(request.user, _repository(request.user, pk), server_pk)
    return redirect("repository", pk)
