from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest
from webapp.environments import actions
from webapp.environments.forms import EnvironmentForm, as_form_values
from webapp.environments.models import Environment, environment_of
from webapp.environments.overview import overview_of
from webapp.environments.wording import NOTHING_FOUND
from webapp.repos.models import Repository
from webapp.repos.views import managed_repository

_DONE = {
    "on": "Automatic setup is on. The next task runs it.",
    "off": "Automatic setup is off. Only what is saved below applies.",
    "retry": "The next task starts the setup afresh.",
    "keep": "Kept. It is now the saved environment.",
    "allow": "Allowed. The next task tries the repair again.",
}


def _environment(request: SignedInRequest, pk: int) -> Environment:
    return environment_of(managed_repository(request, pk))


@transaction.atomic
def _save(request: SignedInRequest, repository: Repository) -> EnvironmentForm:
    """Saves the form under a lock, so that neither of two secrets added at once is lost."""
    environment = environment_of(Repository.objects.select_for_update().get(pk=repository.pk))
    form = EnvironmentForm(request.POST, environment)
    if form.is_valid():
        actions.save_environment(request.user, form.fill())
    return form


def saved_form(request: SignedInRequest, pk: int) -> EnvironmentForm:
    repository = managed_repository(request, pk)
    if request.POST:
        return _save(request, repository)
    return EnvironmentForm(None, environment_of(repository))


def show_form(request: SignedInRequest, form: EnvironmentForm) -> HttpResponse:
    environment = form.environment
    new_hosts = [
        h for h in actions.contacted_hosts(environment) if h not in environment.agent_hosts
    ]
    overview = overview_of(environment)
    shown = overview.definition
    context = {
        "form": form,
        "repository": environment.repository,
        "new_hosts": new_hosts,
        "overview": overview,
        "parts": shown.parts(with_checks=not (overview.proof and overview.proof.checks))
        if shown
        else [],
    }
    return render(request, "environments/edit.html", context)


def edit(request: SignedInRequest, pk: int) -> HttpResponse:
    if "suggest" in request.POST or "edit" in request.POST:
        environment = _environment(request, pk)
        typed = _with_suggestions(request, environment)
        return show_form(request, EnvironmentForm(typed, environment))
    form = saved_form(request, pk)
    if form.is_valid():
        messages.success(request, "Saved. Tasks use it from their next turn.")
        return redirect("environment", pk)
    return show_form(request, form)


def _with_suggestions(request: SignedInRequest, environment: Environment) -> QueryDict:
    """Adds to the typed form what is detected now, or for Edit what tasks have been using."""
    typed = request.POST.copy()
    try:
        if "edit" in typed:
            values = actions.as_own(environment)
        else:
            values = actions.suggest(request.user, environment).model_dump()
    except TreadleError as error:
        messages.error(request, str(error))
        return typed
    _add(typed, values)
    if any(values[name] for name in ("setup_script", "checks", "services", "runtimes")):
        messages.success(request, "The form is filled in from the repository, and not yet saved.")
    else:
        messages.info(request, NOTHING_FOUND)
    return typed


def _add(typed: QueryDict, values: dict[str, Any]) -> None:
    """Adds the values to the form. Nothing that was typed is lost."""
    shown = values | as_form_values(values)
    for name in ("setup_script", "resume_script", "checks"):
        lines = str(typed.get(name, "")).rstrip().splitlines()
        new = shown[name].splitlines()
        # A script's lines can repeat, and mean nothing one by one.
        new = [e for e in new if e not in lines] if name == "checks" else new
        typed[name] = "\n".join(lines if set(new) <= set(lines) else lines + new)
    if not str(typed.get("dev_server", "")).strip() and shown["dev_server"]:
        typed["dev_server"], typed["pages"] = shown["dev_server"], shown["pages"]
    for name in ("variables", "runtimes"):  # Of two lines for one name, the later counts.
        lines = str(typed.get(name, "")).rstrip().splitlines()
        typed[name] = "\n".join([e for e in shown[name].splitlines() if e not in lines] + lines)
    typed.setlist("services", sorted({*typed.getlist("services"), *shown["services"]}))
    if typed.get("service_details", "[]") in ("", "[]"):
        typed["service_details"] = shown["service_details"]
    if "setup_network" in values:
        typed["setup_network"], typed["setup_hosts"] = shown["setup_network"], shown["setup_hosts"]


@require_POST
def automatic(request: SignedInRequest, pk: int) -> HttpResponse:
    given = request.POST
    action = next((name for name in ("keep", "allow") if name in given), given.get("do", ""))
    host, version = given.get("allow", ""), given.get("keep", "")
    repository = managed_repository(request, pk)
    try:
        actions.steer_automatic_setup(request.user, repository, action, host=host, version=version)
        messages.success(request, _DONE[action])
    except TreadleError as error:
        messages.error(request, str(error))
    return _back(request, pk)


@require_POST
def reset(request: SignedInRequest, pk: int) -> HttpResponse:
    actions.reset_cache(request.user, _environment(request, pk))
    messages.success(request, "The setup runs again for the next task.")
    return _back(request, pk)


@require_POST
def allow_contacted(request: SignedInRequest, pk: int) -> HttpResponse:
    actions.allow_contacted_hosts(request.user, _environment(request, pk))
    messages.success(request, "The agent may reach the hosts that the setup contacted.")
    return _back(request, pk)


def _back(request: SignedInRequest, pk: int) -> HttpResponse:
    """Returns to the page, keeping whatever was typed there and not saved."""
    form = EnvironmentForm(request.POST, _environment(request, pk))
    if not form.has_unsaved_input():
        return redirect("environment", pk)
    messages.info(request, "Your other changes are not saved yet.")
    return show_form(request, form)
