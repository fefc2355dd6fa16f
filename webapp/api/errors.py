"""Turns exceptions into the one error format that all of /api/ uses."""

import logging
from collections.abc import Sequence

from django.core.exceptions import (
    ObjectDoesNotExist,
    PermissionDenied,
    RequestDataTooBig,
    SuspiciousOperation,
)
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja.errors import AuthenticationError, HttpError, Throttled, ValidationError

from agent_worker.errors import TreadleError
from agent_worker.files.schemas import FileChanged
from webapp.api.idempotency import KeyReused
from webapp.api.schemas import Error, Fault, Problem
from webapp.files.actions import StillOpening
from webapp.lib import disk
from webapp.lib.rate_limit import TooFast, seconds_to_wait
from webapp.threads.models import Erased, NeedsPick

log = logging.getLogger(__name__)

BAD_TOKEN = (
    "The token is missing, wrong, expired or revoked. Make one in Settings, Personal tokens."
)
NOT_FOUND = "There is nothing at this address that the token may see."
MAX_FAULTS = 20


def refusal(status: int, code: str, message: str, fields: Sequence[Fault] = ()) -> HttpResponse:
    error = Error(error=Problem(code=code, message=message, fields=list(fields)))
    response = JsonResponse(error.model_dump(), status=status)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    elif status == 429:
        response["Retry-After"] = seconds_to_wait()
    return response


_FIXED: dict[type[Exception], tuple[int, str, str]] = {
    # Where the message is empty, the exception's own is used.
    AuthenticationError: (401, "unauthenticated", BAD_TOKEN),
    PermissionDenied: (403, "forbidden", ""),
    Http404: (404, "not_found", NOT_FOUND),
    ObjectDoesNotExist: (404, "not_found", NOT_FOUND),
    KeyReused: (409, "idempotency_key_reused", ""),
    NeedsPick: (409, "needs_pick", ""),
    FileChanged: (409, "file_changed", ""),
    StillOpening: (409, "sandbox_opening", ""),
    Erased: (410, "erased", ""),
    RequestDataTooBig: (413, "too_large", "The request's body is too large."),
    SuspiciousOperation: (400, "bad_request", "The request is malformed."),
    TreadleError: (422, "refused", ""),
    TooFast: (429, "rate_limited", ""),
    Throttled: (429, "rate_limited", "Too many requests. Wait for as long as Retry-After says."),
}


def answer(request: HttpRequest, error: Exception) -> HttpResponse:
    """Returns the error response for an exception, chosen by its most specific class."""
    if isinstance(error, ValidationError):
        return _invalid(error)
    for kind in type(error).__mro__:
        if kind in _FIXED:
            status, code, message = _FIXED[kind]
            return refusal(status, code, message or str(error))
    if isinstance(error, HttpError):  # What ninja makes of a parser's failure.
        return refusal(400, "bad_request", f"The body is not a JSON object: {error.__cause__}")
    log.error("%s %r failed.", request.method, request.path, exc_info=error)
    if disk.as_full_disk(error):
        return refusal(507, "disk_full", disk.FOR_REQUESTS)
    return refusal(500, "server_error", "Treadle failed. Its log has the cause.")


def _invalid(error: ValidationError) -> HttpResponse:
    faults = []
    for each in error.errors[:MAX_FAULTS]:
        source, *path = each["loc"]
        # In a body, the path begins with the name of the view's parameter.
        field = ".".join(map(str, path[source == "body" :])) or source
        faults.append(Fault(field=field, message=each["msg"].removeprefix("Value error, ")))
    message = "; ".join(f"{each.field}: {each.message}" for each in faults)
    return refusal(422, "invalid", f"The request is not valid. {message}.", faults)
