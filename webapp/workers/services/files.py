"""Reads and edits a kept sandbox's files for the web process, which has checked permission."""

from functools import partial
from typing import Any

from pydantic import BaseModel

from agent_worker.errors import TreadleError
from agent_worker.files import editing, reading
from agent_worker.files.readers import SandboxFiles
from agent_worker.files.schemas import FileChanged, FileView
from agent_worker.lib.masking import Masker
from agent_worker.workspace.left_out import describe
from webapp.accounts.models import User
from webapp.lib import disk
from webapp.lib.db.connections import release_connection
from webapp.relay.ends import Request
from webapp.relay.stream import Stream
from webapp.threads import record
from webapp.threads.models import Thread
from webapp.workers.kept.kept import Kept


def serve(kept: Kept, request: Request, stream: Stream) -> None:
    action, details = request["action"], stream.recv_json()
    # Made again, as a secret may have been added since the sandbox opened.
    files, masker = SandboxFiles(kept.sandbox), record.masker_for(kept.thread)
    release_connection()
    result: BaseModel | None
    try:
        if query := reading.QUERIES.get(action):
            result = query(files, masker, details["argument"])
        else:
            result = _change(kept, action, details, masker)
    except FileChanged as error:
        stream.send_json({"changed": str(error)})
    except TreadleError as error:
        raise TreadleError(masker.mask(str(error))) from None
    else:
        stream.send_json({"result": result.model_dump() if result else None})


def _change(kept: Kept, action: str, details: dict[str, Any], masker: Masker) -> FileView | None:
    disk.require_room()  # Or the file would change, and no checkpoint could follow.
    files, path, version = SandboxFiles(kept.sandbox), details["path"], details["version"]
    recording = partial(kept.editing, User.objects.get(pk=details["user"]), [path])
    if action == "delete":
        editing.delete_file(files, masker, path, version, recording)
        return None
    saved = editing.save_file(files, masker, path, details["text"], version, recording)
    for item in Thread.objects.get(pk=kept.thread.pk).left_out:
        if not item.saved and f"{path}/".startswith(f"{item.name.rstrip('/')}/"):
            raise TreadleError(f"The file is only in the sandbox. {describe(item)}")
    return saved
