from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from webapp.accounts import actions
from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.forms import FirstAdminForm, TeamForm
from webapp.accounts.models import Role


@login_not_required
def first_admin(request: HttpRequest, token: str) -> HttpResponse:
    actions.owner_for(token)
    form = FirstAdminForm(request.POST or None)
    if form.is_valid():
        login(request, actions.claim_owner(token, **form.cleaned_data))
        return redirect("first_run")
    return render(request, "accounts/first_admin.html", {"form": form})


def team(request: SignedInRequest) -> HttpResponse:
    form = TeamForm(request.POST or None, instance=current_team(request.user, Role.ADMIN))
    if form.is_valid():
        actions.save_team(request.user, form.instance)
        messages.success(request, "Saved the team's settings.")
        return redirect("settings")
    return render(request, "form_page.html", {"title": "Team", "form": form})
