"""What the views of several apps share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views import defaults

from agent_worker.errors import TreadleError
from webapp.lib import disk


@contextmanager
def errors_as_messages(request: HttpRequest) -> Iterator[None]:
    """Shows a TreadleError at the top of the next page."""
    try:
        yield
    except TreadleError as error:
        messages.error(request, str(error))


def server_error(request: HttpRequest) -> HttpResponse:
    """Answers a request that has failed, and names the cause if that is a full disk."""
    error = sys.exception()
    if isinstance(error, Exception) and disk.as_full_disk(error):
        return HttpResponse(disk.FOR_REQUESTS, "text/plain", 507)
    return defaults.server_error(request)


def go_back(request: HttpRequest) -> HttpResponse:
    """Redirects to the first-run page or the settings, whichever the form was on."""
    return redirect("first_run" if request.POST.get("first_run") else "settings")


def refuse_signed_out_htmx(
    view: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """Answers a signed-out htmx request with 401, so no sign-in page lands inside another page."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = view(request)
        if response.status_code == 302 and "HX-Request" in request.headers:
            return HttpResponse(status=401)
        return response

    return middleware
