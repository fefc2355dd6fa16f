"""Shows, opens and ends the sandbox that a task keeps between its turns."""

from uuid import UUID

from ninja import Router

from webapp.accounts.access import SignedInRequest
from webapp.api.access import one_thread, writable
from webapp.api.sandboxes import Sandbox
from webapp.threads import actions
from webapp.threads.models import Thread
from webapp.threads.sandboxes import state_of

router = Router(tags=["Workspace"])


@router.get("/tasks/{uuid:task_id}/sandbox", response=Sandbox)
def get_sandbox(request: SignedInRequest, task_id: UUID) -> Sandbox:
    thread = one_thread(request, task_id)
    thread.refuse_if_erased()
    return _present(thread)


@router.post("/tasks/{uuid:task_id}/sandbox", response=Sandbox)
def open_sandbox(request: SignedInRequest, task_id: UUID) -> Sandbox:
    """Asks for a sandbox with the task's latest files. Poll until it is no longer `opening`."""
    actions.open_sandbox(request.user, thread := writable(request, task_id))
    return _present(thread)


@router.delete("/tasks/{uuid:task_id}/sandbox", response=Sandbox)
def end_sandbox(request: SignedInRequest, task_id: UUID) -> Sandbox:
    """Has the sandbox's files saved and its processes ended. It is `open` until that is done."""
    actions.end_sandbox(request.user, thread := writable(request, task_id))
    return _present(thread)


def _present(thread: Thread) -> Sandbox:
    return Sandbox(**state_of(thread)._asdict())
