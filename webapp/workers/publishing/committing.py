"""Turns a thread's checkpoint into a commit, and records when its push begins and ends."""

from itertools import takewhile

from django.utils import timezone

from agent_worker.workspace.commits import TREADLE, Commits
from webapp.accounts.audit import audit
from webapp.lib.db.prepared import rows_where
from webapp.pulls.models import Commit, Publication
from webapp.threads import record
from webapp.threads.models import Thread
from webapp.workers.publishing.commit_text import message_for
from webapp.workers.publishing.signing import as_published
from webapp.workers.turn.context import TurnContext


def files_of(thread: Thread) -> str:
    """Returns the checkpoint's tree, or the base commit if there is no checkpoint."""
    return thread.checkpoint.tree if thread.checkpoint else thread.base_commit


def next_parents(thread: Thread, publication: Publication, git: Commits) -> list[str]:
    head, base = publication.head, thread.base_commit
    if head and not git.contains(head, base):
        return [head, base]
    return [head or base] if head or base else []


def make_commit(context: TurnContext, publication: Publication, git: Commits) -> Commit | None:
    """Makes and records the commit to push. Returns None if the work adds nothing."""
    thread, head = context.thread, publication.head
    base, files = thread.base_commit, files_of(thread)
    parents = next_parents(thread, publication, git)
    tree, _ = git.with_pointers(git.tree_of(files), parents)
    adds = parents[1:] or tree != git.tree_of(parents[0] if parents else "")
    if not (adds or publication.pushed_at):
        return None
    same = {"tree": tree, "parents": " ".join(parents)} if adds else {"sha": head}
    commit = thread.commits.filter(**same).order_by("pk").last()
    if commit and commit == thread.commits.order_by("pk").last():
        git.restore(thread.key.open(commit.sealed_raw))
    else:
        connection = thread.repository.connection
        author = connection.author if connection else TREADLE
        sha = head
        if adds:
            sha = git.commit(tree, parents, message_for(context, publication, parents), author)
        fields = {"sha": sha, "tree": tree, "parents": " ".join(parents)}
        commit = Commit(thread=thread, sealed_raw=thread.key.seal(git.raw(sha)), **fields)
    if (commit.checkpoint_tree, commit.base) != (files, base):
        commit.checkpoint_tree, commit.base = files, base
        with context.lease.writing():
            commit.save()
    return commit


def offer(context: TurnContext, publication: Publication, git: Commits, commit: Commit) -> None:
    """Signs the commit, and records that its push begins. Its tree and its checks stay."""
    checked, sha = commit.sha, as_published(context, git, commit.sha)
    if sha != checked and commit.offered:  # That push could still arrive, so its row stays.
        commit.pk, commit.handed_back_in, commit.pushed_at = None, None, None
    commit.sha, commit.sealed_raw = sha, context.thread.key.seal(git.raw(sha))
    commit.offered = True
    with context.lease.writing() as thread:
        if not publication.pk:
            publication.save()
        commit.save(update_fields=["sha", "sealed_raw", "offered"] if commit.pk else None)
        if sha != checked and commit.sealed_results:
            said = f"{checked[:10]} is published as {sha[:10]}, which has the same files."
            record.add_events(thread, [context.notice(said)])


def record_push(context: TurnContext, publication: Publication, commit: Commit) -> None:
    commit.pushed_at = now = timezone.now()
    with context.lease.writing() as thread:
        commit.save(update_fields=["pushed_at"])
        publication.change(head=commit.sha, pushed_at=now, approved="")
        said = f"Pushed {commit.sha[:10]} to {publication.branch}."
        record.add_events(thread, [context.notice(said)])
        details = {"branch": publication.branch, "commit": commit.sha}
        audit(context.lease.turn.started_by, thread.team, "task.published", thread.pk, **details)


def unconfirmed(thread: Thread) -> list[Commit]:
    """Returns the commits whose push began after the last push that is on record."""
    offered = reversed(rows_where(Commit, thread=thread, offered=True))
    return list(takewhile(lambda commit: not commit.pushed_at, offered))[::-1]
