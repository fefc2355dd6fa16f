from django.db.models import QuerySet
from django.utils import timezone

from webapp.lib.db.prepared import prepared
from webapp.lib.periodic import every
from webapp.pulls import comments, deliveries, replies, retries, review_posts, tracking
from webapp.pulls.jobs import run_due
from webapp.pulls.models import (
    BASE_RUNS_KEPT,
    BaseRun,
    Delivery,
    Publication,
    PublishRetry,
    Reply,
    ReviewPost,
    StatusComment,
    Workflow,
)
from webapp.repos.models import Repository

_CONNECTED = Repository.objects.filter(detached=False, connection__isnull=False)
_WORKFLOWS = Workflow.objects.filter(repository__in=_CONNECTED)
_DELIVERIES = Delivery.objects.filter(repository__in=_CONNECTED)
_REVIEW_POSTS = ReviewPost.objects.filter(thread__repository__in=_CONNECTED)
_COMMENTS = StatusComment.objects.filter(repository__in=_CONNECTED)
_REPLIES = Reply.objects.filter(thread__repository__in=_CONNECTED)
_PUBLICATIONS = Publication.objects.filter(thread__repository__in=_CONNECTED)


@prepared
def _lacking_workflows() -> QuerySet[Repository]:
    return _CONNECTED.exclude(pk__in=Workflow.objects.values("repository"))


@every(1, can_wait=True)
def poll() -> None:
    for repository in _lacking_workflows():
        Workflow.objects.get_or_create(repository=repository)
    run_due(_WORKFLOWS, deliveries.poll, gives_up=False)


@every(0.5, can_wait=True)
def process_deliveries() -> None:
    run_due(_DELIVERIES, deliveries.process)


@every(0.5, can_wait=True)
def write_comments() -> None:
    run_due(_REVIEW_POSTS, review_posts.follow)
    run_due(_COMMENTS, comments.write_status)
    run_due(_REPLIES, replies.write_reply)


@every(1, can_wait=True)
def track_pulls() -> None:
    run_due(_PUBLICATIONS, tracking.track)


@every(1, can_wait=True)
def retry_publishing() -> None:
    run_due(PublishRetry.objects.all(), retries.publish_again)


@every(3600)
def forget_old_deliveries() -> None:
    Delivery.objects.filter(received_at__lt=timezone.now() - deliveries.KEEP).delete()


@every(3600)
def forget_old_base_runs() -> None:
    BaseRun.objects.filter(created_at__lt=timezone.now() - BASE_RUNS_KEPT).delete()
