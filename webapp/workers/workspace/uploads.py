"""Merges the changes that a person has sent from a checkout into the thread's checkpoint."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from agent_worker.environment.leaks import Leak, check_changes
from agent_worker.errors import TreadleError
from agent_worker.sandbox.protocol import Command
from agent_worker.workspace.checkout import PIECE_BYTES
from agent_worker.workspace.checkpoint import GitState, State
from agent_worker.workspace.commits import Commits, commits_on
from agent_worker.workspace.git import GitError, git
from agent_worker.workspace.merging import merged_state
from agent_worker.workspace.parts import name_some
from agent_worker.workspace.recording import receive
from webapp.files.models import Upload
from webapp.lib.db.prepared import first, rows_where
from webapp.repos.source import Source
from webapp.threads import record
from webapp.threads.models import Thread
from webapp.threads.races import agree_on_base
from webapp.workers.kept.kept import Kept
from webapp.workers.kept.registry import registry
from webapp.workers.kept.turns import end_sandbox, reload_saved
from webapp.workers.publishing.committing import files_of
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace import checkpoints

MAX_SUBJECTS = 20
MAX_SUMMARY = 4000


class Refused(TreadleError):
    """Another try with the same changes would fail too."""


class _Result(NamedTuple):
    state: State
    tree: str
    """The files as they would be published."""
    base: str
    paths: list[str]
    subjects: list[str]
    """Of the person's commits, oldest first."""


def merge_upload(context: TurnContext) -> None:
    """Merges the waiting changes, if there are any. If that fails, the model is not asked.

    A follow-up is refused together with its changes. A new task's changes stay waiting, so that
    it can never go on without them.
    """
    upload = first(rows_where(Upload, thread=context.thread, state=Upload.State.WAITING))
    if upload is None:
        return
    context.show_progress("Merging the local changes")
    try:
        _merge(context, upload)
    except Refused as error:
        if upload.message_id is None:
            raise TreadleError(
                f"The local changes are refused. {error} Start a new task."
            ) from None
        with context.lease.writing() as locked:
            locked.uploads.filter(pk=upload.pk).update(
                state=Upload.State.REFUSED, turn=context.turn
            )
            locked.inbox.filter(pk=upload.message_id).delete()
        raise TreadleError(
            f"The follow-up and its local changes are refused, and the task's files are as they "
            f"were. {error} Then send the follow-up again."
        ) from None


def _merge(context: TurnContext, upload: Upload) -> None:
    thread, source = context.thread, Source(context.thread.repository)
    listing = source.fetch(context.stop)
    is_new = not thread.has_files
    if is_new:
        thread.branch = listing.resolve(thread.branch)[0]
    tip = listing.refs.get("HEAD" if thread.branch == "HEAD" else f"refs/heads/{thread.branch}", "")
    source.ensure(thread.base_commit, context.stop)
    if (kept := registry.get(thread.pk)) and _merge_in_sandbox(context, upload, source, tip, kept):
        return
    end_sandbox(thread, "The sandbox ended, as it had to be rebuilt with local changes.")
    with _merged(context, upload, source, tip) as (commits, result):
        stored = checkpoints.store(thread, context.turn, source, commits, result.state, result.base)
    thread.base_commit = result.base
    if thread.workspace:
        thread.workspace = uuid.uuid4()  # No host has it, so it is built from the checkpoint.
    if is_new and thread.attempt:
        agree_on_base(thread)
    summary = _summary(context, upload, result)
    with context.lease.writing() as locked:
        checkpoints.make_current(context.lease, locked, stored)
        locked.branch, locked.base_commit = thread.branch, thread.base_commit
        locked.workspace = thread.workspace
        locked.save(update_fields=["checkpoint", "branch", "base_commit", "workspace"])
        record.add_events(locked, [context.notice(summary)])
        _mark_merged(locked, upload, result, summary)


def _merge_in_sandbox(
    context: TurnContext, upload: Upload, source: Source, tip: str, kept: Kept
) -> bool:
    """Patches a running sandbox, so that its servers stay. Says whether that gave the right files.

    If it did not, merging again does no harm, as both sides then have the same changes.
    """
    thread = context.thread
    with kept.lock:
        kept.try_to_save()
        reload_saved(thread)
        with _merged(context, upload, source, tip) as (commits, result):
            if result.base != thread.base_commit or not result.paths:
                return False
            trees = (commits.tree_of(files_of(thread)), result.tree)
            patch = git(commits.folder, "diff-tree", "-r", "--patch", "--binary", *trees)
        if len(patch) > PIECE_BYTES:
            return False
        apply = Command(["git", "apply", "--whitespace=nowarn"], 60, stdin=patch, system=True)
        with suppress(TreadleError), kept.editing(upload.author, result.paths):
            kept.sandbox.run(apply)
        reload_saved(thread)
    if files_of(thread) != result.tree:
        return False
    with context.lease.writing() as locked:
        _mark_merged(locked, upload, result, _summary(context, upload, result))
    return True


@contextmanager
def _merged(
    context: TurnContext, upload: Upload, source: Source, tip: str
) -> Iterator[tuple[Commits, _Result]]:
    """Merges in a throwaway repository, so that nothing of the upload reaches the mirror."""
    thread = context.thread
    if thread.has_unsaved_work:
        raise Refused("They would replace work that is not saved. Follow up without them first.")
    with commits_on(source.mirror, checkpoints.load(thread, context.stop)) as commits:
        _receive(thread, upload, source, commits)
        # Only a commit of the branch may be the base, since its setup script gets the secrets.
        base = commits.merge_base(tip, upload.base)
        if thread.has_files:
            result = _with_own_work(thread, upload, commits, base)
        else:
            result = _as_start(thread, upload, commits, base, tip)
        _refuse_secrets(context, commits, result)
        yield commits, result


def _receive(thread: Thread, upload: Upload, source: Source, commits: Commits) -> None:
    if upload.base and not source.mirror.has(f"{upload.base}^{{commit}}"):
        raise Refused(f"The remote lacks the commit {upload.base[:10]}. Run `git fetch --prune`.")
    wanted = {"refs/since": upload.since} if upload.since else {}
    state = State(tree=upload.tree, git=GitState(head=upload.head, refs=wanted))
    try:
        receive(commits.folder, thread.read_file(upload.pack_file), state, upload.base)
        is_whole = commits.tree_of(upload.tree) == upload.tree
        commits.tree_of(upload.since)
        if upload.head:
            commits.parents(upload.head)
    except GitError as error:
        raise Refused(f"Git finds them unsafe or incomplete: {error.__cause__ or error}.") from None
    if not is_whole:
        raise Refused("`tree` must name a tree.")


def _as_start(thread: Thread, upload: Upload, commits: Commits, base: str, tip: str) -> _Result:
    """Returns the checkout as it is, with its own commits on the task's branch."""
    if tip and not base:
        raise Refused(f"They have no history in common with {thread.branch}. Run `git fetch`.")
    state, subjects = State(tree=upload.tree), []
    if upload.head not in ("", base) and commits.contains(upload.head, base):
        state.git.head = upload.head
        if thread.branch != "HEAD":
            state.git.branch = f"refs/heads/{thread.branch}"
            state.git.refs = {state.git.branch: upload.head}
        revisions = [upload.head, *([f"^{base}"] if base else [])]
        log = git(commits.folder, "log", "--reverse", "--format=%s", *revisions)
        subjects = log.decode(errors="replace").splitlines()
    paths = list(commits.differences(commits.tree_of(base), upload.tree))
    return _Result(state, upload.tree, base, paths, subjects)


def _with_own_work(thread: Thread, upload: Upload, commits: Commits, base: str) -> _Result:
    """Merges in what the checkout has changed since it and the task last agreed."""
    ours = files_of(thread)
    tree, conflicts = commits.merge(upload.since or upload.base, ours, upload.tree)
    if conflicts:
        raise Refused(
            f"They conflict with the task's work in {name_some(conflicts)}. Run `treadle apply "
            f"{str(thread.task_id)[:8]}`, and resolve the conflicts in your checkout."
        )
    # What the checkout has pulled from the branch is no part of the task's diff.
    if not (base and commits.contains(base, thread.base_commit)):
        base = thread.base_commit
    saved = thread.manifest_of(thread.checkpoint).state if thread.checkpoint else State(tree=tree)
    state = merged_state(commits, saved, thread.base_commit, tree, base, thread.branch)
    return _Result(state, tree, base, list(commits.differences(commits.tree_of(ours), tree)), [])


def _refuse_secrets(context: TurnContext, commits: Commits, result: _Result) -> None:
    trees = [(commits.tree_of(result.base), result.state.tree)]
    try:
        check_changes(commits, trees, context.masker, may_repair=False)
    except Leak as leak:
        raise Refused(f"{leak.finding}. Take it out, or have git ignore the file.") from None


def _mark_merged(locked: Thread, upload: Upload, result: _Result, summary: str) -> None:
    """Tells the model, in the message that the changes came with."""
    row = locked.uploads.filter(pk=upload.pk)
    row.update(state=Upload.State.MERGED, turn=locked.turn_id, merged_tree=result.tree)
    message = upload.message or locked.inbox.earliest("pk")
    told = (
        f"{locked.key.text(message.sealed_text)}\n\n<local_changes>\n{summary}\nThey are in the "
        "workspace, and are delivered together with your own changes. Keep them unless you are "
        "asked otherwise, and read such a file again before you edit it.\n</local_changes>"
    )
    locked.inbox.filter(pk=message.pk).update(sealed_text=locked.key.seal(told))


def _summary(context: TurnContext, upload: Upload, result: _Result) -> str:
    who = upload.author.display_name
    if not result.paths:
        return f"{who} sent local changes, which change none of the task's files."
    summary = f"{who} sent local changes to {name_some(result.paths)}."
    if result.subjects:
        more = len(result.subjects) - MAX_SUBJECTS
        summary += f" Their commits: {'; '.join(result.subjects[:MAX_SUBJECTS])}"
        summary += f"; and {more} more." if more > 0 else "."
    return context.masker.mask(summary)[:MAX_SUMMARY]
