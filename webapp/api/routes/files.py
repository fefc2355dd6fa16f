"""A task's files: browsing, searching and editing them."""

from uuid import UUID

from ninja import Query, Router

from agent_worker.files.schemas import FileView, Folder, Matches
from webapp.accounts.access import SignedInRequest
from webapp.api.access import readable, writable
from webapp.api.bodies import FileChange
from webapp.files import access, actions

router = Router(tags=["Files"])


@router.get("/tasks/{uuid:task_id}/tree", response=Folder)
def list_folder(request: SignedInRequest, task_id: UUID, path: Query[str] = "") -> Folder:
    """Lists a folder of the task's files, by default the repository's root."""
    return access.list_folder(readable(request, task_id), path)


@router.get("/tasks/{uuid:task_id}/tree/search", response=Matches)
def search_files(request: SignedInRequest, task_id: UUID, q: Query[str]) -> Matches:
    """Finds plain text, in any case, in the paths and the lines of the task's files."""
    return access.search(readable(request, task_id), q)


@router.get("/tasks/{uuid:task_id}/file", response=FileView)
def read_file(request: SignedInRequest, task_id: UUID, path: Query[str]) -> FileView:
    """Returns a file's text, or says why it has none."""
    return access.read_file(readable(request, task_id), path)


@router.put("/tasks/{uuid:task_id}/file", response=FileView)
def save_file(request: SignedInRequest, task_id: UUID, body: FileChange) -> FileView:
    """Saves or creates a file, and answers once the change is in a checkpoint.

    It opens the task's sandbox if need be. If that takes long, the answer is `sandbox_opening`, and
    the request can be repeated. If the file is no longer at `version`, it is `file_changed`.
    """
    thread = writable(request, task_id)
    return actions.save_file(request.user, thread, body.path, body.text, body.version)


@router.delete("/tasks/{uuid:task_id}/file", response={204: None})
def delete_file(
    request: SignedInRequest, task_id: UUID, path: Query[str], version: Query[str]
) -> None:
    """Deletes a file that is still at `version`. The answers are as for saving one."""
    actions.delete_file(request.user, writable(request, task_id), path, version)
