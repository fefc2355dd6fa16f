"""Posts a code review on its pull request once, and continues the review after a push."""

from collections.abc import Mapping, Sequence

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.review.findings import Finding
from agent_worker.review.report import ReviewReport
from webapp.forges.protocol import (
    ForgeError,
    NewReview,
    Pull,
    Unauthorized,
    Unavailable,
)
from webapp.pulls import review_wording
from webapp.pulls.comments import own_activity, report_on
from webapp.pulls.copies import posting, take_back
from webapp.pulls.jobs import MAX_ATTEMPTS, renew
from webapp.pulls.models import RUNS_PERIOD, ReviewPost, Trigger, workflow_of
from webapp.pulls.review_wording import News
from webapp.pulls.wording import inert
from webapp.reviews.actions import review_pull
from webapp.reviews.models import Review, Round, latest_round
from webapp.reviews.report import report_of, state_of
from webapp.threads import record
from webapp.threads.live import announce
from webapp.threads.models import Thread

MAX_LINE_COMMENTS = 30
MAX_FAILURES = 3
"""After so many failed tries at a review with line comments, it is posted as a plain comment."""


def follow(job: ReviewPost) -> None:
    """Brings the pull request up to date with its review, and the review with its head."""
    thread, repository = job.thread, job.repository
    if thread.erased_at or not (latest := latest_round(thread)):
        return
    assert thread.code_review.number
    pull = repository.forge().pull(repository.name, thread.code_review.number)
    _take_back_copies(job, pull)
    _note_head(thread, pull)
    if not thread.status_comments.exists():  # It was started in Treadle.
        report_on(thread, pull.ref)
    has_moved = (pull.head_commit, pull.base_branch) != (latest.head, latest.base_branch)
    note = ""
    if has_moved:
        if thread.under_way:  # Pushes that come meanwhile make one round afterwards.
            return
        if not (why := _continue(job, latest, pull)):
            return  # What is not posted yet goes out with the new round, on that one's lines.
        note = f"**The newest commit, {pull.head_commit[:10]}, has not been reviewed.** {why}"
    if note != job.note:
        job.change(note=note)
        thread.status_comments.update(due_at=timezone.now())
    # The end of its pull request can erase a review, so that waits for the post or its last try.
    try:
        if latest.finished_at and job.posted_round != latest.pk:
            _post(job, latest, pull, has_moved=has_moved)
    except TreadleError:
        if job.attempts >= MAX_ATTEMPTS:
            _note_state(thread, pull)
        raise
    _note_state(thread, pull)


def _take_back_copies(job: ReviewPost, pull: Pull) -> None:
    if job.late_posts:
        own = own_activity(job.repository, pull.ref, job.thread.created_at)
        take_back(job, pull.ref, review_wording.copies_in(job.thread, own))


def _continue(job: ReviewPost, latest: Round, pull: Pull) -> str:
    """Starts the round for a new head, or returns why there is none."""
    thread, repository = job.thread, job.repository
    recent = thread.rounds.filter(created_at__gt=timezone.now() - RUNS_PERIOD)
    if pull.state != "open":
        return f"The pull request is {pull.state}."
    if pull.from_fork:
        return "It is from a fork, so someone with write access must ask for each review."
    if thread.archived_at or state_of(latest) == "stopped":
        return "The review was stopped or archived. Ask again to go on."
    if pull.draft and Trigger.objects.filter(thread=thread, kind=Trigger.AUTOMATIC).exists():
        return "The review goes on when it is no longer a draft."
    if recent.count() >= (cap := workflow_of(repository).runs_per_issue):
        return f"It has had {cap} reviews within a day, which is the repository's limit."
    try:
        with transaction.atomic():
            started = review_pull(thread.created_by, repository, pull)
            if latest.pk in (job.posted_round, job.unasked_round):  # Else someone awaits a post.
                job.change(unasked_round=started.pk)
            report_on(thread, pull.ref)
    except (TreadleError, PermissionDenied) as error:
        return inert(str(error))
    return ""


def _post(job: ReviewPost, latest: Round, pull: Pull, *, has_moved: bool) -> None:
    thread, report = job.thread, report_of(job.thread)
    if not report or report.head != latest.head or report.state not in ("complete", "partial"):
        return  # Another round has begun, whose end makes this due again.
    # The forge knows best what it has, even after a lost answer or a restore from a backup.
    own = own_activity(job.repository, pull.ref, thread.created_at)
    told = review_wording.told_in(thread, own)
    resolved = [each for each in report.findings if each.state == "resolved"]
    told_as_open = told.found - told.resolved
    news = News(
        latest.pk,
        found=[each for each in report.to_post if each.number not in told_as_open],
        resolved=[each for each in resolved if each.number in told_as_open],
        withdrawn=[each for each in report.withdrawn_to_post if each.number not in told.resolved],
    )
    is_quiet = job.unasked_round == latest.pk and not _differs(latest, job.posted_round)
    if news.found or news.resolved or news.withdrawn or not (is_quiet or latest.pk in told.rounds):
        _send(job, report, news, pull, has_moved=has_moved)
    renew(job)  # Its successor may have posted a later round.
    job.change(posted_round=latest.pk, failures=0)


def _differs(latest: Round, posted_round: int) -> bool:
    """Says whether a round has more to tell than its findings: an unread part or a new verdict."""
    alike = Round.objects.filter(pk=posted_round, is_whole=True, verdict=latest.verdict)
    return not (latest.is_whole and alike.exists())


def _send(
    job: ReviewPost, report: ReviewReport, news: News, pull: Pull, *, has_moved: bool
) -> None:
    thread, repository, forge = job.thread, job.repository, job.repository.forge()
    # A forge would put comments on the lines of its newest diff, and may take none once closed.
    if has_moved or pull.state != "open" or job.failures >= MAX_FAILURES:
        note = "The pull request has changed since." if has_moved else ""
        body = review_wording.summary(thread, report, news, news.found, note)
        with posting(job):
            forge.post_comment(repository.name, pull.ref, body)
        return
    try:
        hunks = forge.hunks(repository.name, pull.number) if news.found else {}
        placed = [(f, at) for f in news.found if (at := _lines_for(f, report.head, hunks))]
        del placed[MAX_LINE_COMMENTS:]
        comments = [review_wording.line_comment(thread, each, at) for each, at in placed]
        unplaced = [each for each in news.found if all(each is not f for f, _ in placed)]
        body = review_wording.summary(thread, report, news, unplaced, "")
        with posting(job):
            forge.post_review(repository.name, pull.number, NewReview(report.head, body, comments))
    except Unavailable as error:
        if not error.wait:  # Gitea answers 500 to a line that it cannot place.
            job.change(failures=job.failures + 1)
        raise
    except ForgeError as error:
        if not isinstance(error, Unauthorized):
            job.change(failures=MAX_FAILURES)
        raise


def _lines_for(finding: Finding, head: str, hunks: Mapping[str, Sequence[range]]) -> range | None:
    """Returns those of a finding's lines that lie in one hunk of the diff, if any do."""
    if finding.commit != head:
        return None
    for hunk in hunks.get(finding.path, ()):
        if shared := range(
            max(hunk.start, finding.start_line), min(hunk.stop, finding.end_line + 1)
        ):
            return shared
    return None


def _note_head(thread: Thread, pull: Pull) -> None:
    """Records the pull request's head, unless a request has recorded another meanwhile."""
    known = thread.code_review.pull_head
    unchanged = Review.objects.filter(thread=thread, pull_head=known)
    if known != pull.head_commit and unchanged.update(pull_head=pull.head_commit):
        announce.thread_changed(thread)


@transaction.atomic
def _note_state(thread: Thread, pull: Pull) -> None:
    if thread.pull_state == pull.state or (pull.state != "open" and thread.under_way):
        return
    locked = record.lock(thread)
    if locked.pull_state != "merged":
        locked.pull_state = pull.state
        locked.save(update_fields=["pull_state"])
        announce.thread_changed(locked, in_list=True)
