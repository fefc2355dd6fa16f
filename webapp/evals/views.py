"""The pages that list evals, start one, and show its progress and results."""

from collections.abc import Callable
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.crypto import salted_hmac
from django.views.decorators.http import require_POST

from webapp.accounts.access import SignedInRequest, current_team, has_role
from webapp.accounts.models import Role, User
from webapp.accounts.page_team import show_team
from webapp.evals import actions
from webapp.evals.estimates import estimate_eval
from webapp.evals.forms import EvalForm
from webapp.evals.models import Eval, visible_evals
from webapp.evals.report import EvalScore
from webapp.evals.results import report_of, summary_of
from webapp.lib.forms import errors_on
from webapp.lib.views import errors_as_messages
from webapp.threads.retention.policy import why_not_erase

LISTED = 100


def list_evals(request: SignedInRequest) -> HttpResponse:
    team = current_team(request.user)
    latest = visible_evals(request.user).filter(team=team).order_by("-created_at")[:LISTED]
    can_start = has_role(request.user, team, Role.MEMBER)
    context = {"evals": [summary_of(each) for each in latest], "can_start": can_start}
    return render(request, "evals/list.html", context)


def new_eval(request: SignedInRequest) -> HttpResponse:
    """Shows the cost first. It starts only the eval whose cost was last shown."""
    user = request.user
    form = EvalForm(request.POST or None, user, current_team(user, Role.MEMBER))
    estimate, choice = None, ""
    if form.is_valid():
        repository, last, models = form.chosen()
        choice = " ".join(map(str, [repository.pk, last, *(each.pk for each in models)]))
        with errors_on(form):
            if request.POST.get("start") == choice:
                return redirect(actions.start_eval(user, repository, last, models))
            actions.check_start(user, repository, models)
            estimate = estimate_eval(repository, last, models)
    context = {"form": form, "estimate": estimate, "choice": choice}
    return render(request, "evals/new.html", context)


def show_eval(request: SignedInRequest, pk: UUID) -> HttpResponse:
    user, evaluation = request.user, get_object_or_404(visible_evals(request.user), pk=pk)
    report = report_of(evaluation)
    version = salted_hmac("eval", report.model_dump_json(), algorithm="sha256").hexdigest()[:16]
    if "HX-Request" not in request.headers:
        show_team(user, evaluation.team)
    elif request.GET.get("seen") == version:  # So that the page keeps its focus and selection.
        return HttpResponse(status=204)
    context = {
        "report": report,
        "version": version,
        "bars": [(s, f"{s.low:.1%}", f"{s.high - s.low:.1%}", _share(s)) for s in report.scores],
        "can_write": has_role(user, evaluation.team, Role.MEMBER),
        "can_erase": not (report.erased or why_not_erase(user, evaluation.search)),
    }
    return render(request, "evals/eval.html", context)


def _share(score: EvalScore) -> str:
    return f"{score.solved / (score.cases or 1):.1%}"


@require_POST
def act(request: SignedInRequest, pk: UUID, action: Callable[[User, Eval], None]) -> HttpResponse:
    evaluation = get_object_or_404(visible_evals(request.user), pk=pk)
    with errors_as_messages(request):
        action(request.user, evaluation)
    return redirect(evaluation)
