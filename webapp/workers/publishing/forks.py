"""Decides whether a task may push to the fork that its pull request comes from."""

from agent_worker.errors import TreadleError
from agent_worker.workspace.remote import Remote
from agent_worker.workspace.urls import locate
from webapp.forges.protocol import Pull
from webapp.pulls.models import Publication

PATCH = "Download the patch from the task, and apply it there."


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


def fork_remote(publication: Publication, pull: Pull | None) -> Remote:
    """Returns the fork's remote, which has the credential only on the repository's own origin."""
    if why := refusal(publication, pull):
        raise TreadleError(why)
    assert pull
    return publication.repository.remote().related(locate(pull.fork_url))
