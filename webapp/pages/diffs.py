"""The changes pane: the diff, one file of it, and the comments on its lines."""

from collections.abc import Callable
from functools import wraps
from urllib.parse import urlencode
from uuid import UUID

from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import reswap, retarget

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest, has_role, require
from webapp.accounts.models import Role
from webapp.files.actions import why_not_edit
from webapp.pages.forms import CommentForm, GapForm
from webapp.pages.task_actions import chosen_model, refusal, valid
from webapp.pages.tasks import thread_to_read, visible_thread
from webapp.threads.actions import comments
from webapp.threads.diffs import changes
from webapp.threads.diffs.comments import Comment, with_places
from webapp.threads.diffs.file_lines import all_lines
from webapp.threads.models import Thread
from webapp.threads.render.diff_rows import Row, gaps_of, rows_in


@require_safe
@never_cache
def pane(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread = thread_to_read(request, pk)
    turns = changes.turn_choices(thread)
    turn = _turn(turns, request.GET)
    layout = request.GET.get("layout", "")
    view = urlencode({"turn": turn or "", "layout": layout})
    context = {"thread": thread, "split": layout == "split", "view": view}
    if name := request.GET.get("file"):
        if not (file := changes.one_file(thread, turn, name)):
            raise Http404
        if "first" in request.GET:
            rows = _gap_rows(thread, turn, file, request.GET)
            lines = {"file": file, "rows": rows, "pairs": [(row, row) for row in rows]}
            return render(request, "threads/diff/_rows.html", context | lines)
        return render(request, "threads/diff/_lines.html", context | {"file": file})
    found = changes.of_turn(thread, turn) if turn else changes.whole(thread)
    files = changes.shown(found.diffs)
    can_comment = has_role(request.user, thread.team, Role.MEMBER)
    totals = {
        "files": len(found.diffs),
        "added": sum(diff.added for diff in found.diffs),
        "removed": sum(diff.removed for diff in found.diffs),
    }
    more = {
        "files": files,
        "totals": totals,
        "turns": turns,
        "turn": turn,
        "base_moved": found.base_moved,
        "can_comment": can_comment,
        "can_edit": can_comment and not why_not_edit(thread),
        "comments": with_places(request.user, thread, turn) if can_comment else [],
    }
    return render(request, "threads/diff/_pane.html", context | more)


def _turn(turns: list[changes.TurnChoice], asked: QueryDict) -> int | None:
    return next((each.pk for each in turns if str(each.pk) == asked.get("turn")), None)


def _gap_rows(
    thread: Thread, turn: int | None, file: changes.ShownFile, asked: QueryDict
) -> list[Row]:
    form = GapForm(asked)
    if asked.get("version") != file.version or not form.is_valid():
        raise Http404  # Lines of a newer version would not fit between those on the page.
    first, last, start, end = form.cleaned_data.values()
    gaps = (each for each in gaps_of(file.diff.hunks()) if each.first <= first)
    if not (gap := max(gaps, default=None)):
        raise Http404
    try:
        lines = all_lines(thread, turn, file.diff)
    except TreadleError as error:
        return [Row("remark", None, None, str(error))]
    end = min(end or len(lines), start + changes.MAX_FILE_ROWS - 1)
    return rows_in(gap._replace(first=first, last=last), start, end, file.diff.path, lines)


def _on_comments(act: Callable[[SignedInRequest, Thread], None]) -> Callable[..., HttpResponse]:
    """Answers with the comments that are left."""

    @require_POST
    @never_cache
    @wraps(act)
    def respond(request: SignedInRequest, pk: UUID) -> HttpResponse:
        thread = visible_thread(request, pk)
        require(request.user, thread.team, Role.MEMBER)
        try:
            act(request, thread)
        except TreadleError as error:
            return refusal(error)
        turn = _turn(changes.turn_choices(thread), request.POST)
        context = {"thread": thread, "comments": with_places(request.user, thread, turn)}
        response = render(request, "threads/diff/_comments.html", context)
        return reswap(retarget(response, "#comments"), "outerHTML")

    return respond


@_on_comments
def save_comment(request: SignedInRequest, thread: Thread) -> None:
    given = valid(CommentForm(request.POST))
    if not given["id"]:
        del given["id"]
    comments.save_comment(request.user, thread, Comment(**given))


@_on_comments
def delete_comment(request: SignedInRequest, thread: Thread) -> None:
    comments.delete_comment(request.user, thread, request.POST.get("id", ""))


@_on_comments
def send_comments(request: SignedInRequest, thread: Thread) -> None:
    comments.send_comments(request.user, thread, chosen_model(request, thread))
