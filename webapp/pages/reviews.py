"""The pages of code reviews: starting one, its findings, and a repository's settings."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest, current_team
from webapp.accounts.models import Role
from webapp.pages.tasks import thread_to_read
from webapp.repos.views import managed_repository
from webapp.reviews import actions
from webapp.reviews.forms import NewReviewForm, SettingsForm
from webapp.reviews.models import settings_of
from webapp.reviews.report import report_of


def new(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user, Role.MEMBER)
    form = NewReviewForm(request.POST or None, initial={"url": request.GET.get("url", "")})
    if form.is_valid():
        try:
            repository, pull = actions.pull_at(request.user, team, form.cleaned_data["url"])
            asked = form.cleaned_data["request"]
            return redirect(actions.review_pull(request.user, repository, pull, asked).thread)
        except TreadleError as error:
            form.add_error(None, str(error))
    context = {"title": "Review a pull request", "form": form, "button": "Start the review"}
    return render(request, "form_page.html", context)


@require_safe
@never_cache
def findings(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = thread_to_read(request, pk)
    return render(request, "reviews/_pane.html", {"thread": thread, "review": report_of(thread)})


def settings(request: SignedInRequest, pk: int) -> HttpResponse:
    repository = managed_repository(request, pk)
    form = SettingsForm(request.POST or None, settings_of(repository))
    if form.is_valid():
        actions.save_settings(request.user, form.instance, form.changed_data)
        messages.success(request, "Saved.")
        return redirect("repository", pk)
    title = f"Code review on {repository.name}"
    return render(request, "form_page.html", {"title": title, "form": form})
