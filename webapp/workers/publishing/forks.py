"""Decides whether a task may push to the fork that its pull request comes from."""

from agent_worker.errors import TreadleError
from agent_worker.workspace.remote import Remote
from agent_worker.workspace.urls import locate
from webapp.forges.protocol import Pull
from webapp.pulls.models import Publication

PATCH = "Download the patch from the task, and apply it there."
UNSEEN = (
    "The fork has been pushed to since the request, and Treadle builds only on what a writer has "
    "seen. Look at its newest commit, then mention Treadle on the pull request with its id: {}"
)


def refusal(publication: Publication, pull: Pull | None) -> str:
    """Returns why the task cannot push to the fork, or "". `pull` is as the forge has it now."""
    if settled := publication.fork_refusal:
        return settled
    if not (pull and pull.fork_url and pull.head_branch == publication.branch):
        return f"Treadle cannot push to a fork whose branch is gone or renamed. {PATCH}"
    if not pull.allows_edits:
        return (
            f"Treadle cannot push to a fork unless its author allows edits from maintainers. Ask "
            f"them to allow that on {pull.ref} and try again, or download the patch from the task."
        )
    return ""


def is_seen(publication: Publication, tip: str) -> bool:
    """Says whether the task has the fork's commit, or a writer has asked for work on it."""
    publication.refresh_from_db(fields=["seen"])  # A request can come in mid-turn.
    return tip in (publication.head, publication.seen)


def fork_remote(publication: Publication, pull: Pull | None) -> Remote:
    """Returns the fork's remote, which has the credential only on the repository's own origin."""
    if why := refusal(publication, pull):
        raise TreadleError(why)
    assert pull
    return publication.repository.remote().related(locate(pull.fork_url))
