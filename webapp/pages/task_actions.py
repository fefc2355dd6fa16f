"""The views that the task pages post to. Success shows by websocket, so only a refusal has text."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any
from uuid import UUID

from django.forms import Form
from django.http import HttpResponse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from agent_worker.errors import TreadleError
from agent_worker.lib import images
from agent_worker.rules import Rules
from webapp.accounts.access import SignedInRequest, current_team, require
from webapp.accounts.models import Role
from webapp.pages.forms import DecisionForm, MessageForm, OptionsForm, RulesForm, TaskForm
from webapp.pages.tasks import visible_task
from webapp.providers.models import Model
from webapp.pulls.actions import start_from_prompt
from webapp.threads import actions
from webapp.threads.actions import retention
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.forking import fork_thread
from webapp.threads.actions.zdr import turn_on_zdr
from webapp.threads.models import Race, Thread, names_all_attempts


def command(
    view: Callable[..., Thread | Race | None], *, for_whole_task: bool = False
) -> Callable[..., HttpResponse]:
    """Wraps a POST view, which gets the thread for its id and may return a page's object to go to.

    Only a view `for_whole_task` takes the id of a task that awaits its pick.
    """

    @require_POST
    @wraps(view)
    def respond(request: SignedInRequest, pk: UUID | None = None, **rest: Any) -> HttpResponse:
        if pk is not None:
            rest["thread"] = thread = visible_task(request, pk)
            require(request.user, thread.team, Role.MEMBER)
        try:
            if pk is not None and names_all_attempts(pk, thread) and not for_whole_task:
                actions.require_picked(thread)
            made = view(request, **rest)
        except TreadleError as error:
            return refusal(error)
        return (
            HttpResponseClientRedirect(made.get_absolute_url())
            if made
            else HttpResponse(status=204)
        )

    return respond


task_command = partial(command, for_whole_task=True)


def refusal(error: TreadleError) -> HttpResponse:
    return HttpResponse(str(error), "text/plain; charset=utf-8", status=422)


def valid(form: Form) -> dict[str, Any]:
    if not form.is_valid():
        problems = (f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items())
        raise TreadleError(" ".join(problems))
    return form.cleaned_data


def chosen_model(request: SignedInRequest, thread: Thread) -> Model | None:
    """Returns the model that the person has picked beside the follow-up box, if any."""
    model: Model | None = valid(MessageForm(request.POST, thread))["model"]
    return model


def _images(request: SignedInRequest) -> list[bytes]:
    """Reads just enough of the uploads to tell that there are too many, or one is too large."""
    files = request.FILES.getlist("images")[: actions.MAX_IMAGES + 1]
    return [file.read(images.MAX_BYTES + 1) for file in files]


@command
def start(request: SignedInRequest) -> Thread | Race:
    """Starts a task from the form on the home page."""
    team = current_team(request.user, Role.MEMBER)
    fields = valid(TaskForm(request.POST, request.user, team))
    chosen = Rules(**valid(RulesForm(request.POST)))
    thread = start_from_prompt(request.user, rules=chosen, images=_images(request), **fields)
    return thread.race or thread


@command
def message(request: SignedInRequest, thread: Thread) -> None:
    given = valid(MessageForm(request.POST, thread))
    actions.send_message(request.user, thread, images=_images(request), **given)


@task_command
def retry(request: SignedInRequest, thread: Thread) -> None:
    if _names_task(request, thread):
        actions.retry_task(request.user, thread)
    else:
        actions.retry_turn(request.user, thread, chosen_model(request, thread))


@task_command
def stop(request: SignedInRequest, thread: Thread) -> None:
    action = actions.stop_task if _names_task(request, thread) else actions.stop_turn
    action(request.user, thread)


@task_command
def pick(request: SignedInRequest, thread: Thread) -> Thread:
    if _names_task(request, thread):
        raise TreadleError("Say which attempt to pick.")
    actions.pick(request.user, thread)
    return thread


def _names_task(request: SignedInRequest, thread: Thread) -> bool:
    """Says whether the address names a whole task with several attempts, and not one of them."""
    return bool(request.resolver_match and request.resolver_match.kwargs["pk"] != thread.pk)


@command
def compact(request: SignedInRequest, thread: Thread) -> None:
    actions.compact_thread(request.user, thread)


@command
def decide(request: SignedInRequest, thread: Thread) -> None:
    actions.decide(request.user, thread, **valid(DecisionForm(request.POST)))


@command
def rules(request: SignedInRequest, thread: Thread) -> None:
    form = OptionsForm(request.POST)
    changed = {name: value for name, value in valid(form).items() if name in form.changed_data}
    actions.change_rules(request.user, thread, **changed)


@command
def revoke(request: SignedInRequest, thread: Thread) -> None:
    actions.change_rules(request.user, thread, hosts=(), trusted=())


@command
def carry_out(request: SignedInRequest, thread: Thread) -> None:
    actions.carry_out_plan(request.user, thread, chosen_model(request, thread))


@command
def fork(request: SignedInRequest, thread: Thread, event: int) -> Thread:
    return fork_thread(request.user, thread, event)


@command
def allow_host(request: SignedInRequest, thread: Thread) -> None:
    model = chosen_model(request, thread)
    host, for_repository = request.POST.get("host", ""), "for_repository" in request.POST
    actions.allow_host(request.user, thread, host, model, for_repository=for_repository)


@task_command
def zdr(request: SignedInRequest, thread: Thread) -> None:
    turn_on_zdr(request.user, thread)


@task_command
def archive(request: SignedInRequest, thread: Thread) -> Thread:
    retention.archive_thread(request.user, thread)
    return thread


@task_command
def unarchive(request: SignedInRequest, thread: Thread) -> Thread:
    retention.unarchive_thread(request.user, thread)
    return thread


@task_command
def keep(request: SignedInRequest, thread: Thread) -> None:
    retention.keep_thread(request.user, thread)


@task_command
def erase(request: SignedInRequest, thread: Thread) -> Thread:
    erase_thread(request.user, thread)
    return thread
