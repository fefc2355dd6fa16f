"""Reads a task's files: from its sandbox while that is open, and otherwise from its checkpoint."""

from contextlib import suppress
from typing import Any

from agent_worker.errors import TreadleError
from agent_worker.files import reading
from agent_worker.files.readers import TreeFiles
from agent_worker.files.schemas import FileChanged, FileView, Folder, Matches
from agent_worker.lib.stop import Stop
from agent_worker.workspace.commits import commits_on
from webapp.relay.stream import Unreachable
from webapp.repos.source import Source
from webapp.threads import record, saved
from webapp.threads.models import Thread
from webapp.threads.relay import connect
from webapp.threads.sandboxes import owner_of


def list_folder(thread: Thread, path: str) -> Folder:
    return Folder.model_validate(_read(thread, "list", reading.clean_path(path)))


def read_file(thread: Thread, path: str) -> FileView:
    return FileView.model_validate(_read(thread, "read", reading.clean_path(path)))


def search(thread: Thread, query: str) -> Matches:
    return Matches.model_validate(_read(thread, "search", reading.clean_query(query)))


def ask_sandbox(thread: Thread, action: str, **request: object) -> Any:
    """Sends a request to `workers/services/files.py`, on the sandbox's worker."""
    with connect(thread, "files", {"action": action}) as stream:
        stream.send_json(request)
        try:
            reply = stream.recv_json()
        except EOFError:
            raise Unreachable("The sandbox ended before it answered. Try again.") from None
    if "changed" in reply:
        raise FileChanged(reply["changed"])
    return reply["result"]


def _read(thread: Thread, action: str, argument: str) -> object:
    thread.refuse_if_erased()
    if not thread.is_task:
        raise TreadleError("Reviews, trials and evals have no files to browse.")
    if owner_of(thread):
        with suppress(Unreachable):
            return ask_sandbox(thread, action, argument=argument)
    if not thread.has_files:
        raise TreadleError("The task has no files yet.")
    source, masker = Source(thread.repository), record.masker_for(thread)
    source.ensure(thread.base_commit, Stop())
    checkpoint = saved.load(thread)
    with commits_on(source.mirror, checkpoint) as git:
        tree = checkpoint.state.tree if checkpoint else git.tree_of(thread.base_commit)
        return reading.QUERIES[action](TreeFiles(git.folder, tree), masker, argument)
