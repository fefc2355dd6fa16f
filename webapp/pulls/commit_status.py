"""Shows the leading line of a pushed commit's proof as a status on the forge."""

from django.db import transaction

from agent_worker.events import Notice
from webapp.forges.protocol import (
    STATUS_CHARACTERS,
    CommitStatus,
    ForgeError,
    TooEarly,
    Unauthorized,
    Unavailable,
)
from webapp.pulls.models import Commit, Publication
from webapp.pulls.wording import fingerprint, link_to
from webapp.threads import record
from webapp.threads.models import Verdict

_REFUSED = "refused"


def write_status(publication: Publication) -> None:
    """Sends the status unless the forge has it. A refusal costs only the status."""
    thread, repository = publication.thread, publication.repository
    commit = thread.commits.filter(sha=publication.head).order_by("pk").last()
    if thread.erased_at or not (commit and (status := _status_of(commit))):
        return
    if commit.status in (_REFUSED, written := fingerprint(*status)):
        return
    # If the checks have run again meanwhile, their status is still to be sent.
    unchanged = Commit.objects.filter(pk=commit.pk, sealed_proof=commit.sealed_proof)
    try:
        repository.forge().set_status(repository.name, commit.sha, status)
    except (Unavailable, Unauthorized):
        raise
    except TooEarly:  # The next look at the pull request tries again.
        return
    except ForgeError as error:
        with transaction.atomic():
            locked = record.lock(thread)
            if not (locked.erased_at or thread.commits.filter(status=_REFUSED).exists()):
                notice = Notice(text=f"The proof is not shown as a commit status. {error}")
                record.add_events(locked, [notice])
            unchanged.update(status=_REFUSED)
    else:
        unchanged.update(status=written)


def _status_of(commit: Commit) -> CommitStatus | None:
    if (proof := commit.proof) is None:
        return None
    line, url = proof.headline_within(STATUS_CHARACTERS), link_to(commit.thread)
    if commit.verdict == Verdict.FAILED:
        return CommitStatus("failure", line, url)
    if commit.verdict == Verdict.UNTESTED:
        return CommitStatus("error", line, url)
    # With no check that applies, there is nothing to vouch for.
    return CommitStatus("success", line, url) if commit.is_fit_for_review else None
