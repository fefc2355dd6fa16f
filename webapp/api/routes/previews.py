"""Lists the web servers in a task's sandbox."""

from uuid import UUID

from ninja import Router

from webapp.accounts.access import SignedInRequest
from webapp.api.access import readable
from webapp.previews.addresses import site_of
from webapp.previews.listing import previews_of
from webapp.previews.schemas import Previews

router = Router(tags=["Workspace"])


@router.get("/tasks/{uuid:task_id}/previews", response=Previews)
def list_previews(request: SignedInRequest, task_id: UUID) -> Previews:
    """Lists the ports that listen in the task's sandbox. There are none while it has no sandbox."""
    return Previews(items=previews_of(readable(request, task_id), site_of(request)))
