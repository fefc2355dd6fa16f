from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest
from webapp.environments import actions
from webapp.environments.forms import EnvironmentForm
from webapp.environments.models import Environment, environment_of
from webapp.repos.views import managed_repository


def _environment(request: SignedInRequest, pk: int) -> Environment:
    return environment_of(managed_repository(request, pk))


def saved_form(request: SignedInRequest, pk: int) -> EnvironmentForm:
    form = EnvironmentForm(request.POST or None, _environment(request, pk))
    if form.is_valid():
        actions.save_environment(request.user, form.fill())
    return form


def show_form(request: SignedInRequest, form: EnvironmentForm) -> HttpResponse:
    environment = form.environment
    new_hosts = [
        h for h in actions.contacted_hosts(environment) if h not in environment.agent_hosts
    ]
    context = {"form": form, "repository": environment.repository, "new_hosts": new_hosts}
    return render(request, "environments/edit.html", context)


def edit(request: SignedInRequest, pk: int) -> HttpResponse:
    form = saved_form(request, pk)
    if form.is_valid():
        messages.success(request, "Saved. Tasks use it from their next turn.")
        return redirect("environment", pk)
    if "suggest" in request.GET and not form.is_bound:
        _suggest(request, form)
    return show_form(request, form)


def _suggest(request: SignedInRequest, form: EnvironmentForm) -> None:
    try:
        setup, checks = actions.suggest(request.user, form.environment)
    except TreadleError as error:
        messages.error(request, str(error))
        return
    if setup or checks:
        form.initial.update(setup_script="\n".join(setup), checks="\n".join(checks))
        messages.success(
            request, "This is suggested from the repository's files, and not yet saved."
        )
    else:
        messages.info(request, "The repository's root has no file that Treadle knows.")


@require_POST
def reset(request: SignedInRequest, pk: int) -> HttpResponse:
    actions.reset_cache(request.user, _environment(request, pk))
    messages.success(request, "The set-up runs anew for the next task.")
    return redirect("environment", pk)


@require_POST
def allow_contacted(request: SignedInRequest, pk: int) -> HttpResponse:
    actions.allow_contacted_hosts(request.user, _environment(request, pk))
    messages.success(request, "The agent may reach the hosts that the set-up contacted.")
    return redirect("environment", pk)
