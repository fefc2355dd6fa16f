from typing import Any

from allauth.account.signals import user_logged_in
from allauth.socialaccount.signals import social_account_added
from django.conf import settings
from django.db.models import Exists, OuterRef
from django.dispatch import receiver
from django.utils import timezone

from webapp.accounts.models import User
from webapp.forges.models import Connection
from webapp.forges.signals import connection_tested
from webapp.lib.db.prepared import any_where
from webapp.pulls import retries
from webapp.pulls.actions.linking import link_after_sign_in
from webapp.pulls.jobs import resume
from webapp.pulls.models import (
    Delivery,
    Reply,
    ReviewPost,
    StatusComment,
    Trigger,
    Workflow,
    publication_of,
    workflow_of,
)
from webapp.pulls.uploads import Upload
from webapp.reviews.models import latest_round
from webapp.threads import record, signals
from webapp.threads.models import Job, Outcome, Race, Status, Thread
from webapp.threads.references import limited_references


@receiver(signals.status_changed)
def update_comments(thread: Thread, **_: Any) -> None:
    if thread.status == Status.RUNNING:  # The comment reads the same as while queued.
        return
    now = timezone.now()
    if any_where(StatusComment, thread=thread):
        thread.status_comments.update(due_at=now)
        thread.replies.filter(sent=False).update(due_at=now)


@receiver(signals.status_changed)
def post_review(thread: Thread, **_: Any) -> None:
    if thread.is_review and thread.status != Status.RUNNING and thread.code_review.number:
        ReviewPost.objects.update_or_create(thread=thread, defaults={"due_at": timezone.now()})


@receiver(signals.status_changed)
def drop_old_refusal(thread: Thread, **_: Any) -> None:
    """Takes a refusal out of the status comment when a round is started or continued after it."""
    if thread.is_review and thread.status == Status.QUEUED:
        latest = latest_round(thread)
        if latest and not latest.finished_at and latest.turn_id != thread.turn_id:
            thread.status_comments.update(refusal="")


@receiver(signals.race_changed)
def update_comment_on_race(race: Race, **_: Any) -> None:
    StatusComment.objects.filter(thread__race=race).update(due_at=timezone.now())


@receiver(signals.picked)
def hand_issue_to_pick(race: Race, thread: Thread, user: User, **_: Any) -> None:
    """Moves what the forge is owed to the picked attempt, and publishes it if that is due."""
    StatusComment.objects.filter(thread__race=race).update(thread=thread, due_at=timezone.now())
    Trigger.objects.filter(thread__race=race).update(thread=thread)
    # Every attempt got the review in its first message.
    replies = Reply.objects.filter(thread__race=race)
    replies.update(thread=thread, after_event=1, due_at=timezone.now())
    thread.publications.exclude(number=None).update(due_at=timezone.now())
    _publish_pick(thread, user)
    commented = thread.status_comments.filter(number=OuterRef("number"), sign=OuterRef("sign"))
    here = Trigger.objects.filter(Exists(commented), repository=thread.repository_id)
    for kept in here.filter(outcome=Trigger.AWAITS_PICK):
        # With another key, the next scan takes the request as new.
        here.filter(pk=kept.pk).update(key=f"kept {kept.pk}", outcome="Kept until the pick.")
        Delivery.objects.filter(pk=kept.delivery_id).update(due_at=timezone.now())


@receiver(signals.status_changed)
def publish_early_pick(thread: Thread, **_: Any) -> None:
    """Publishes an attempt that was picked while it ran, since that turn only checked it."""
    if thread.attempt and thread.can_continue and thread.status == Status.COMPLETED:
        race, turn = Race.objects.get(attempts=thread), thread.turn
        if turn and race.picked_at and turn.created_at < race.picked_at:
            _publish_pick(thread, race.picked_by or thread.created_by)


def _publish_pick(thread: Thread, user: User) -> None:
    """Queues the publishing that a task with one attempt would have done at its turn's end."""
    repository, publication = thread.repository, publication_of(thread)
    unfinished = (Outcome.FAILED, Outcome.CANCELLED)
    is_finished = thread.status == Status.COMPLETED and thread.outcome not in unfinished
    has_changes = thread.checkpoint and thread.checkpoint.files
    is_untried = not (publication.pushed_at or publication.sealed_reason)
    from_issue = repository.connection_id and thread.status_comments.exists()
    is_wanted = from_issue and not repository.detached and workflow_of(repository).publish_issues
    if is_finished and has_changes and is_untried and is_wanted and not limited_references(thread):
        record.queue_turn(thread, user, Job.PUBLISH)
        assert thread.turn
        retries.mark_as_unasked(thread, thread.turn)


@receiver(connection_tested)
def resume_jobs(connection: Connection, **_: Any) -> None:
    repositories = connection.repositories.all()
    resume(repositories)
    # Otherwise Settings would keep blaming the credential that the forge has just accepted.
    Workflow.objects.filter(repository__in=repositories).update(problem="")


@receiver([user_logged_in, social_account_added])
def link_gitlab_account(sociallogin: Any = None, **_: Any) -> None:
    """Links the forge account, since signing in with it shows whose it is."""
    if not (sociallogin and sociallogin.account.provider == "gitlab"):
        return
    # Imported here, or every command would wait for them at its start.
    from webapp.forges import gitlab_api, gitlab_wire

    url, given = settings.CONFIG.gitlab_url.rstrip("/"), sociallogin.account.extra_data
    claims = given.get("id_token", {}) | given.get("userinfo", {})
    if str(claims.get("sub")).isdecimal() and claims.get("nickname"):
        account = gitlab_wire.User(id=claims["sub"], username=claims["nickname"])
        link_after_sign_in(sociallogin.user, url, gitlab_api.person(url, account))


@receiver(signals.erased)
def forget_content(thread: Thread, **_: Any) -> None:
    """Erases the content of the thread's commits and comments.

    The ids of pushed commits stay for the receipt, and the branch stays for a later thread.
    """
    thread.commits.filter(offered=False).delete()
    thread.commits.update(sealed_raw=b"", sealed_results=b"", sealed_description=b"")
    thread.commits.update(sealed_proof=b"", sealed_screenshots=b"")
    Upload.objects.filter(thread=thread).delete()
    thread.base_runs.all().delete()
    if thread.publications.exclude(sealed_reason=b"").update(sealed_reason=b""):
        # The comment asks for an approval, or promises another try.
        thread.status_comments.update(due_at=timezone.now())
    thread.status_comments.update(written="")
    thread.replies.all().delete()
