"""A task's files, for the commands that are clients of a server."""

import json

from agent_worker.errors import TreadleError
from agent_worker.files.schemas import READ_ONLY, FileView, Folder, Matches
from webapp.api.bodies import FileChange
from webapp.api.schemas import Task
from webapp.cli.connection import Connection


class ServerFiles:
    def __init__(self, server: Connection, task: Task) -> None:
        self._server, self._task = server, task
        self._tree, self._file = f"tasks/{task.id}/tree", f"tasks/{task.id}/file"

    def folder(self, path: str) -> Folder:
        return self._server.get(Folder, self._tree, path=path)

    def search(self, query: str) -> Matches:
        return self._server.get(Matches, f"{self._tree}/search", q=query)

    def read(self, path: str) -> FileView:
        return self._server.get(FileView, self._file, path=path)

    def save(self, change: FileChange) -> FileView:
        headers = {"Content-Type": "application/json"}
        content = json.dumps(change.model_dump())
        return self._server.parse(
            FileView, self._server.send("PUT", self._file, content=content, headers=headers)
        )

    def delete(self, path: str, version: str) -> None:
        self._server.send("DELETE", self._file, params={"path": path, "version": version})

    def require_editable(self) -> None:
        if self._task.rules.mode != "workspace-write":
            raise TreadleError(READ_ONLY)
