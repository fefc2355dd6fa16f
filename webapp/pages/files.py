"""The Files view of a task's workspace. `static/js/files.js` makes these requests."""

from collections.abc import Callable
from functools import wraps
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from pydantic import BaseModel, ValidationError

from agent_worker.errors import TreadleError
from agent_worker.files.schemas import FileChanged
from webapp.accounts.access import SignedInRequest
from webapp.accounts.models import Role
from webapp.files import access, actions
from webapp.pages.tasks import thread_to_read, visible_thread
from webapp.threads.models import require_thread

View = Callable[[SignedInRequest, UUID], HttpResponse]
_STATUSES: dict[type[TreadleError], int] = {FileChanged: 409, actions.StillOpening: 503}


class _Change(BaseModel):
    path: str
    version: str | None
    text: str | None
    """None deletes the file."""


def _errors_as_text(view: View) -> View:
    @wraps(view)
    def answer(request: SignedInRequest, pk: UUID) -> HttpResponse:
        try:
            return view(request, pk)
        except TreadleError as error:
            status = _STATUSES.get(type(error), 422)
            return HttpResponse(str(error), "text/plain; charset=utf-8", status=status)

    return answer


@require_safe
@never_cache
@_errors_as_text
def tree(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = thread_to_read(request, pk)
    if query := request.GET.get("q", "").strip():
        return render(request, "workspace/_matches.html", {"found": access.search(thread, query)})
    folder = access.list_folder(thread, request.GET.get("path", ""))
    names = folder.path.split("/") if folder.path else []
    steps = [(name, "/".join(names[:end])) for end, name in enumerate(names, 1)]
    return render(request, "workspace/_folder.html", {"folder": folder, "steps": steps})


@require_safe
@never_cache
@_errors_as_text
def file(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = thread_to_read(request, pk)
    found = access.read_file(thread, request.GET.get("path", ""))
    return JsonResponse(found.model_dump() | {"locked": actions.why_not_edit(thread)})


@require_POST
@_errors_as_text
def change(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = visible_thread(request, pk)
    require_thread(request.user, thread, Role.MEMBER)
    try:
        is_json = request.content_type == "application/json"
        given = _Change.model_validate_json(request.body if is_json else b"")
    except ValidationError:
        raise TreadleError("The request is malformed. Copy your text and reload.") from None
    if given.text is None:
        actions.delete_file(request.user, thread, given.path, given.version or "")
        return HttpResponse(status=204)
    saved = actions.save_file(request.user, thread, given.path, given.text, given.version)
    return JsonResponse(saved.model_dump())
