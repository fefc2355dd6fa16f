"""The Preview view of a task's Workspace tab, and the way from Treadle into a preview."""

from urllib.parse import quote
from uuid import UUID

from django.http import Http404, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest
from webapp.lib.parsing import read_number
from webapp.pages.tasks import thread_to_read, visible_thread
from webapp.previews.addresses import MAX_PORT, NoPreviews, Target, domain_for, local_path, site_of
from webapp.previews.listing import previews_of
from webapp.previews.passes import Pass, entrance_url


@require_safe
@never_cache
def ports(request: SignedInRequest, pk: UUID) -> HttpResponse:
    thread, watching = visible_thread(request, pk), read_number(request.GET.get("watching"))
    try:
        found = previews_of(thread, site_of(request), watching=watching)
    except TreadleError as error:
        return JsonResponse({"problem": str(error)})
    return JsonResponse({"ports": [each.port for each in found]})


@require_safe
@never_cache
def enter(request: SignedInRequest, pk: UUID, port: int) -> HttpResponse:
    thread, site = thread_to_read(request, pk), site_of(request)
    if not 0 < port <= MAX_PORT:
        raise Http404
    path = quote(local_path(request.GET.get("path", "")), safe="/#%[]=:;$&()+,!?*@'~")
    context = {"thread": thread, "port": port, "path": path}
    try:
        domain_for(site)
    except NoPreviews as error:
        return render(request, "workspace/preview.html", context | {"problem": error})
    # Another site, such as another task's preview, must not open it without a click here.
    if request.headers.get("Sec-Fetch-Site") not in ("same-origin", "none"):
        return render(request, "workspace/preview.html", context)
    in_pane = request.headers.get("Sec-Fetch-Dest") == "iframe"
    granted = Pass(Target(thread.pk, port), request.session.session_key or "", site, in_pane)
    return HttpResponseRedirect(entrance_url(granted, path))
