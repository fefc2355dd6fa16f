"""A task's files, for the commands that work on the home."""

from django.conf import settings

from agent_worker.errors import TreadleError
from agent_worker.files.schemas import FileView, Folder, Matches
from webapp.accounts.models import User
from webapp.api.bodies import FileChange
from webapp.cli.home_server import NEEDS_SERVER
from webapp.files import access, actions
from webapp.threads.models import Thread
from webapp.threads.read_audit import note_reading


class HomeFiles:
    def __init__(self, owner: User, thread: Thread) -> None:
        self._owner, self._thread = owner, thread
        note_reading(owner, thread)

    def folder(self, path: str) -> Folder:
        return access.list_folder(self._thread, path)

    def search(self, query: str) -> Matches:
        return access.search(self._thread, query)

    def read(self, path: str) -> FileView:
        return access.read_file(self._thread, path)

    def save(self, change: FileChange) -> FileView:
        return actions.save_file(self._owner, self._thread, **change.model_dump())

    def delete(self, path: str, version: str) -> None:
        actions.delete_file(self._owner, self._thread, path, version)

    def require_editable(self) -> None:
        if not settings.CONFIG.redis_url:  # Only through Redis can another process be reached.
            raise TreadleError(NEEDS_SERVER)
        if reason := actions.why_not_edit(self._thread):
            raise TreadleError(reason)
