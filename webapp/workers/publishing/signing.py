"""Makes a commit the connection's own, and signs it, just before it is pushed.

Nothing is signed earlier, so that no signature vouches for work that was held or never published.
"""

from contextlib import suppress

from agent_worker.workspace.commits import Commits
from agent_worker.workspace.git import GitError
from agent_worker.workspace.remote import STAGING_REFS
from agent_worker.workspace.signing import authored, is_signed, message_of
from agent_worker.workspace.trees import top_entries
from webapp.forges.actions import refresh_account
from webapp.forges.models import Connection
from webapp.forges.protocol import ForgeError, Unauthorized, Unavailable
from webapp.workers.turn.context import TurnContext


class _CannotSign(Exception):
    """The commit has to go unsigned, and trying again would not change that."""


def as_published(context: TurnContext, git: Commits, commit: str) -> str:
    """Returns the commit to push in place of this one. It has the same tree and parents."""
    # Read again, since an admin may have changed the key while the checks ran.
    connection = Connection.objects.filter(repositories=context.thread.repository).first()
    if connection is None:
        return commit
    if not connection.account_email:
        refresh_account(connection)
    if connection.signs_commits:
        try:
            if connection.is_app:
                return _signed_by_github(context, connection, git, commit)
            _require_registered_key(connection)
            return authored(git, commit, connection.author, connection.signing_key)
        except (Unavailable, Unauthorized):
            raise  # A later try can sign it, but nothing can once it is pushed.
        except (_CannotSign, ForgeError) as error:
            context.add_notice(f"The commit is not signed. {error}")
    return authored(git, commit, connection.author)


def _require_registered_key(connection: Connection) -> None:
    if not connection.forge_has_signing_key():
        raise _CannotSign(
            f"{connection.name} no longer lists Treadle's signing key for "
            f"{connection.account_login}. An admin can add it again from the connection's page."
        )


def _signed_by_github(
    context: TurnContext, connection: Connection, git: Commits, commit: str
) -> str:
    """Has GitHub make the same commit again, which is the only way that it signs for an App."""
    if is_signed(raw := git.raw(commit)):  # An earlier try got this far.
        return commit
    repository, stop = context.thread.repository, context.stop
    remote, refs = repository.remote(), [STAGING_REFS + commit]
    tree, parents = git.tree_of(commit), git.parents(commit)
    if not parents:
        raise _CannotSign("GitHub cannot sign a repository's first commit.")
    try:
        entries = top_entries(git.folder, tree)
    except UnicodeDecodeError:
        raise _CannotSign("GitHub's API takes no file name that is not UTF-8.") from None
    context.lease.check()
    try:
        # Git carries the objects, so modes, links, submodule pins and large files stay exact.
        remote.run(git.folder, ["push", "-q"], [f"{commit}:{refs[0]}"], stop)
    except GitError as error:
        if "[remote rejected]" not in str(error):
            raise
        raise _CannotSign(f"{connection.name} did not take it for signing. {error}") from None
    try:
        message = message_of(raw).decode(errors="replace")
        signed = connection.app().signed_commit(repository.name, entries, parents, message)
        refs.append(STAGING_REFS + signed)
        remote.run(git.folder, ["fetch", "-q", "--no-tags"], refs[1:], stop)
    finally:
        with suppress(GitError):
            remote.run(git.folder, ["push", "-q"], [f":{ref}" for ref in refs], None, timeout=60)
    if (git.tree_of(signed), git.parents(signed)) != (tree, parents):
        raise _CannotSign(f"What {connection.name} signed is not what Treadle checked.")
    return signed
