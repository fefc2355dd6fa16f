"""Serves the images and attachments of a transcript, for the task page, review and the API."""

from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header

from agent_worker.lib.images import media_type
from webapp.threads.attachments import attachments_of
from webapp.threads.models import Thread


def image_response(thread: Thread, name: str) -> HttpResponse:
    """Returns one of the thread's stored files, but only if it is an image."""
    data = _read(thread, name)
    if not (kind := media_type(data)):
        raise Http404
    return HttpResponse(data, kind)


def attachment_response(thread: Thread, name: str) -> HttpResponse:
    """Returns an attachment as a download, so that no SVG or HTML runs on Treadle's origin."""
    thread.refuse_if_erased()
    attachment = next((each for each in attachments_of(thread) if each.id == name), None)
    if attachment is None:
        raise Http404
    headers = {
        "Content-Disposition": content_disposition_header(True, attachment.name),
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return HttpResponse(_read(thread, name), "application/octet-stream", headers=headers)


def _read(thread: Thread, name: str) -> bytes:
    try:
        return thread.read_file(name)
    except OSError:
        raise Http404 from None
