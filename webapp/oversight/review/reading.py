"""The audited readings that the pages and the API share. The caller has checked the role."""

from collections.abc import Iterable

from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from webapp.accounts.access import SignedInRequest
from webapp.accounts.audit import audit
from webapp.accounts.models import Team, User
from webapp.lib.downloads import as_csv, download
from webapp.oversight.forms import FilterForm, UsageForm
from webapp.oversight.models import Flag, Note
from webapp.oversight.review import exports, listing, model_requests
from webapp.oversight.search import matches
from webapp.oversight.usage import totals
from webapp.threads.models import Thread
from webapp.threads.read_audit import OPENED

_EXPORTS = {"jsonl": exports.json_lines, "md": exports.markdown}


def find_tasks(
    user: User, team: Team, form: FilterForm, cursor: str, size: int = listing.THREADS_PER_PAGE
) -> tuple[list[matches.Result], str]:
    """Returns a page of the tasks that a valid form selects, and the next page's cursor."""
    if form.cleaned_data["q"]:
        found = matches.search(team, form.cleaned_data, cursor, size)
        audit(user, team, "review.searched", **form.chosen())
        return found
    threads, next_page = listing.page(listing.filtered(team, form.cleaned_data), cursor, size)
    return [matches.Result(thread, []) for thread in threads], next_page


def open_transcript(user: User, thread: Thread) -> tuple[list[Flag], list[Note]]:
    audit(user, thread.team, OPENED, thread.pk)
    flags = thread.raised_flags.order_by("approved", "event", "pk")
    return list(flags), list(thread.notes.select_related("author").order_by("pk"))


def export_tasks(request: SignedInRequest, team: Team, form: FilterForm) -> StreamingHttpResponse:
    searched = bool(form.cleaned_data["q"])
    threads: Iterable[Thread]
    if searched:
        threads = matches.every_match(team, form.cleaned_data)
    else:
        threads = listing.every_thread(listing.filtered(team, form.cleaned_data))
    audit(request.user, team, "tasks.exported", searched=searched, **form.chosen())
    return download(request, "tasks.csv", as_csv(exports.thread_rows(threads)))


def export_task(request: SignedInRequest, thread: Thread, form: str) -> StreamingHttpResponse:
    if form not in _EXPORTS:
        raise Http404
    audit(request.user, thread.team, "task.exported", thread.pk, form=form)
    return download(request, f"task-{thread.pk}.{form}", _EXPORTS[form](thread))


def export_request(user: User, thread: Thread, number: int) -> HttpResponse:
    raw = model_requests.rebuild(thread, model_requests.numbered_step(thread, number))
    audit(user, thread.team, "request.exported", thread.pk, step=number)
    disposition = content_disposition_header(True, f"task-{thread.pk}-request-{number}.json")
    return HttpResponse(raw, "application/json", headers={"Content-Disposition": disposition})


def export_usage(
    request: SignedInRequest, team: Team, form: UsageForm, group: str
) -> StreamingHttpResponse:
    rows = totals.usage_rows(totals.usage(team, form.cleaned_data, form.names), group)
    audit(request.user, team, "usage.exported", by=group, **form.chosen())
    return download(request, f"usage-by-{group}.csv", as_csv(rows))
