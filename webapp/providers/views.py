from collections.abc import Iterable

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role, User
from webapp.lib.forms import errors_on
from webapp.lib.views import go_back
from webapp.providers import actions, connecting
from webapp.providers.forms import ModelForm, ProviderForm
from webapp.providers.models import Provider, connected_providers


def _provider(user: User, pk: int | None) -> Provider:
    team = current_team(user, Role.ADMIN)
    return get_object_or_404(connected_providers(team), pk=pk) if pk else Provider(team=team)


def edit(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    provider = _provider(request.user, pk)
    form = ProviderForm(request.POST or None, request.user, provider)
    context: dict[str, object] = {"form": form, "provider": provider}
    if form.is_valid():
        to_test = form.models_to_test()
        context["connection"] = connection = form.connection()
        with errors_on(form):
            passed = actions.connect(request.user, connection, form.cleaned_data["models"], to_test)
            _report(request, provider, passed.values())
            return go_back(request)
    return render(request, "providers/edit.html", context)


def _report(
    request: SignedInRequest, provider: Provider, passed: Iterable[connecting.Passed]
) -> None:
    keyless = "" if provider.api_key or provider.entra_id else ", with no API key"
    messages.success(request, f"Saved the provider at {provider.name}{keyless}.")
    for each in passed:
        for warning in each.warnings:
            messages.warning(request, warning)


@require_POST
def try_connection(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    provider = _provider(request.user, pk)
    form = ProviderForm(request.POST, request.user, provider)
    context: dict[str, object] = {"form": form}
    if form.is_valid():
        context["connection"] = connection = form.connection()
        with errors_on(form):
            passed = actions.try_connection(request.user, connection, form.cleaned_data["models"])
            context["passed"] = list(passed.values())
    return render(request, "providers/_test_result.html", context)


@require_POST
def remove(request: SignedInRequest, pk: int) -> HttpResponse:
    provider = _provider(request.user, pk)
    actions.remove_provider(request.user, provider)
    messages.success(request, f"Removed the provider at {provider.name}, and its key.")
    return redirect("settings")


def edit_model(request: SignedInRequest, pk: int, model_pk: int) -> HttpResponse:
    model = get_object_or_404(_provider(request.user, pk).offered(), pk=model_pk)
    form = ModelForm(request.POST or None, instance=model)
    if form.is_valid():
        with errors_on(form):
            actions.save_model(request.user, model)
            messages.success(request, f"Saved {model.name}.")
            return redirect("provider", pk)
    return render(request, "providers/model.html", {"model": model, "form": form})
