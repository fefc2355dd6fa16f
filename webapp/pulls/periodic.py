from django.utils import timezone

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


@every(1)
def poll() -> None:
    for repository in _CONNECTED.exclude(pk__in=Workflow.objects.values("repository")):
        Workflow.objects.get_or_create(repository=repository)
    run_due(Workflow.objects.filter(repository__in=_CONNECTED), deliveries.poll, gives_up=False)


@every(0.5)
def process_deliveries() -> None:
    run_due(Delivery.objects.filter(repository__in=_CONNECTED), deliveries.process)


@every(0.5)
def write_comments() -> None:
    run_due(ReviewPost.objects.filter(thread__repository__in=_CONNECTED), review_posts.follow)
    run_due(StatusComment.objects.filter(repository__in=_CONNECTED), comments.write_status)
    run_due(Reply.objects.filter(thread__repository__in=_CONNECTED), replies.write_reply)


@every(1)
def track_pulls() -> None:
    run_due(Publication.objects.filter(thread__repository__in=_CONNECTED), tracking.track)


@every(1)
def retry_publishing() -> None:
    run_due(PublishRetry.objects.all(), retries.publish_again)


@every(3600)
def forget_old_deliveries() -> None:
    Delivery.objects.filter(received_at__lt=timezone.now() - deliveries.KEEP).delete()


@every(3600)
def forget_old_base_runs() -> None:
    BaseRun.objects.filter(created_at__lt=timezone.now() - BASE_RUNS_KEPT).delete()
