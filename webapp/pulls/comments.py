"""Writes Treadle's status comments on a forge, each from the thread's current state."""

from datetime import datetime, timedelta
from typing import NamedTuple, cast

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from agent_worker.review.report import ReviewReport
from webapp.forges.protocol import MARK, Activity, Forbidden, NotFound, Ref
from webapp.pulls import review_wording
from webapp.pulls.copies import marked, posting, take_back
from webapp.pulls.models import ReviewPost, StatusComment, publication_of
from webapp.pulls.upload_wording import linked_answer, pictures_section
from webapp.pulls.wording import checks_section, fingerprint, inert, link_to
from webapp.repos.models import Repository
from webapp.reviews.report import report_of
from webapp.threads import signals
from webapp.threads.models import Outcome, Race, Status, Thread
from webapp.threads.references import limited_references
from webapp.threads.results import evidence, outcome

CLOCK_SLACK = timedelta(hours=1)
_ERASED = "⏹️ **The task was erased.**"
_STATES = {
    Outcome.WAITING: "✋ **Waiting for an approval.**",
    Outcome.PAUSED: "⏸️ **Paused for its spending, until a person continues it.**",
    Outcome.HELD: "✋ **Waiting for an approval to publish.**",
    Outcome.UNPICKED: "✋ **The attempts have ended, and wait for a person to pick one.**",
    Outcome.PLANNED: "✋ **Plan ready.**",
    Outcome.CHECKS_FAILED: "❌ **Checks failed.**",
    Outcome.CI_FAILED: "❌ **CI failed.**",
    Outcome.FINDINGS: "❌ **A second model's review has blocking findings.**",
    Outcome.UNREVIEWED: "⚠️ **A second model was to review the change, and did not read it all.**",
    Outcome.UNPUBLISHED: "⚠️ **Not published.**",
    Outcome.LEFT_OUT: "⚠️ **Some work is not in the diff.**",
    Outcome.UNTESTED: "⚠️ **Not tested.**",
    Outcome.BASE_RED: "⚠️ **No new failures.** Some tests fail with and without the change.",
    Outcome.UNCHANGED: "⚪ **No changes.**",
    Outcome.COMPLETED: "✅ **Done.**",
    Outcome.FAILED: "❌ **The task failed.**",
    Outcome.CANCELLED: "⏹️ **The task was stopped.**",
}


class Ranking(NamedTuple):
    """How a task's attempts compare, in Treadle's own words. It is empty until they are ranked."""

    none_is_good: bool = False
    paragraphs: tuple[str, ...] = ()


def commented_on(ref: Ref) -> Q:
    """Selects the threads that have a status comment on this issue or pull request."""
    return Q(status_comments__number=ref.number, status_comments__sign=ref.sign)


def report_on(thread: Thread, ref: Ref) -> None:
    """Schedules a status comment about the thread on this issue, replacing any refusal."""
    _want(thread.repository, ref, thread, "")


def refuse(repository: Repository, ref: Ref, thread: Thread | None, why: str) -> None:
    _want(repository, ref, thread, why)


def _want(repository: Repository, ref: Ref, thread: Thread | None, refusal: str) -> None:
    here = StatusComment.objects.filter(repository=repository, **ref._asdict())
    found = here.filter(thread=thread).first() or here.filter(thread=None).first()
    comment = found or StatusComment.objects.create(repository=repository, **ref._asdict())
    here.filter(pk=comment.pk).update(thread=thread, refusal=refusal, due_at=timezone.now())


def write_status(comment: StatusComment) -> None:
    repository, thread = comment.repository, comment.thread
    mark = f"{MARK} status {comment.pk} -->"
    body = "\n\n".join(filter(None, [mark, comment.refusal, *(_status(thread) if thread else [])]))
    if (written := fingerprint(body)) == comment.written and not comment.late_posts:
        return
    forge, comment_id = repository.forge(), comment.comment_id
    row = StatusComment.objects.filter(pk=comment.pk)
    if comment.late_posts or (not comment_id and comment.attempts > 1):
        since = thread.created_at if thread else repository.connected_at or timezone.now()
        found = marked(own_activity(repository, comment.ref, since), mark)
        comment_id = found[0].id if found else comment_id
        row.update(comment_id=comment_id, written="")  # A late edit may have left old text.
        take_back(comment, comment.ref, found[1:])
    with posting(comment):
        try:
            if comment_id:
                forge.edit_comment(repository.name, comment_id, body)
        except (NotFound, Forbidden):  # It was deleted, or an earlier connection wrote it.
            row.update(comment_id="", written="")
            comment_id = ""
        comment_id = comment_id or forge.post_comment(repository.name, comment.ref, body)
        row.update(comment_id=comment_id, written=written)


def _status_of_race(race: Race) -> list[str]:
    state = _STATES.get(Outcome(race.outcome), "⏳ **Working on it.**")
    if (ranking := _ranking(race)).none_is_good and race.outcome == Outcome.UNPICKED:
        state = "⚠️ **Treadle picked no attempt, and has published nothing.**"
    verb = "Follow" if race.active else "Compare"
    link = f"[{verb} the {race.size} attempts]({settings.SITE_URL}/tasks/{race.pk}/)"
    return [f"{state} {link}", *ranking.paragraphs]


def _about_pick(race: Race) -> list[str]:
    if race.picked_by_id:
        return []
    link = f"[Compare them]({settings.SITE_URL}{race.get_absolute_url()})."
    said = f"Treadle picked attempt {race.picked} of {race.size}. {link}"
    return [said, *_ranking(race).paragraphs]


def _ranking(race: Race) -> Ranking:
    [(_, ranking)] = signals.ranking_asked.send(Race, race=race)
    return cast(Ranking, ranking)


def _status_of_review(thread: Thread, report: ReviewReport) -> list[str]:
    notes = ReviewPost.objects.filter(thread=thread).values_list("note", flat=True)
    parts = [*notes, *review_wording.status(thread, report)]
    if thread.status == Status.WAITING:
        parts.append(_STATES[thread.outcome])
    elif report.state in ("complete", "partial") and (error := outcome.error_of(thread)):
        parts.append(f"A reply got no answer. {inert(error)}")
    return parts


def _status(thread: Thread) -> list[str]:
    if report := report_of(thread):
        return _status_of_review(thread, report)
    if thread.open_race and not (thread.erased_at or limited_references(thread)):
        return _status_of_race(thread.open_race)
    return _status_of_task(thread)


def _status_of_task(thread: Thread) -> list[str]:
    publication = publication_of(thread)
    state = _STATES.get(thread.outcome, "⏳ **Working on it.**")
    verb = "Follow the task live" if thread.active else "Open the task"
    parts = [_ERASED if thread.erased_at else f"{state} [{verb}]({link_to(thread)})"]
    if publication.number and not publication.adopted:
        kind = "Merge request" if publication.sign == "!" else "Pull request"
        parts.append(f"{kind}: {publication.url}")
    if thread.under_way or thread.erased_at or limited_references(thread):
        return parts
    if thread.race and thread.race.picked:
        parts += _about_pick(thread.race)
    commit = thread.commits.order_by("pk").last()
    changed = thread.checkpoint and thread.checkpoint.files
    if error := outcome.error_of(thread):
        parts.append(inert(error))
    elif publication.reason:
        parts.append(f"**The changes are not published.** {inert(publication.reason)}")
    elif changed and not publication.pushed_at:
        parts.append("The changes are on the task's page, from where they can be published.")
    parts += [inert(note) for note in thread.left_out_notes]
    if seen := evidence.current(thread):
        parts.append(f"_{seen}_")
    parts.append(inert(linked_answer(thread)))
    if commit and commit.pushed_at and publication.adopted:  # Its description is not ours.
        parts += ["---", checks_section(commit), pictures_section(publication, commit)]
    return parts


def own_activity(repository: Repository, ref: Ref, since: datetime) -> list[Activity]:
    """Lists what Treadle's account has done on an issue, from a while before `since`."""
    forge, connection = repository.forge(), repository.connection
    assert connection
    found = forge.activity(repository.name, forge.issue(repository.name, ref), since - CLOCK_SLACK)
    return [each for each in found if each.author.id == connection.account_id]
