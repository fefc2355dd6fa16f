"""Takes back what a worker posted late, after another had taken over its job.

No forge has idempotency keys, and a worker can freeze between checking its claim and posting. So
it checks again afterwards. If it was late, the job runs once more and keeps only the first copy.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from django.db.models import F
from django.utils import timezone

from webapp.forges.protocol import Activity, Comment, Forbidden, NotFound, Ref, Review
from webapp.lib.db.connections import retry_on_outage
from webapp.pulls.jobs import renew
from webapp.pulls.models import Reply, ReviewPost, StatusComment

Posting = StatusComment | Reply | ReviewPost
Post = Comment | Review


@contextmanager
def posting(job: Posting) -> Iterator[None]:
    """Surrounds a write to the forge. Raises Unavailable if the job is already another worker's."""
    renew(job)  # type: ignore[type-var]
    try:
        yield
    finally:  # A request that failed may have got through.
        row = type(job)._default_manager.filter(pk=job.pk)
        lost = row.exclude(busy_until=job.busy_until)
        retry_on_outage(lambda: lost.update(late_posts=F("late_posts") + 1, due_at=timezone.now()))


def marked(own: Iterable[Activity], mark: str) -> list[Post]:
    """Selects the posts whose text begins with `mark`."""
    posts = (each for each in own if isinstance(each, Comment | Review))
    return [each for each in posts if text_of(each).startswith(mark)]


def text_of(post: Post) -> str:
    """Returns a post's body. A reply is a review with no body and one comment."""
    if isinstance(post, Review) and post.comments and not post.body:
        return post.comments[0].body
    return post.body


def take_back(job: Posting, ref: Ref, copies: Iterable[Post]) -> None:
    """Removes the copies, and records that the job's late posts have been dealt with."""
    repository = job.repository
    for copy in copies:
        with suppress(NotFound, Forbidden):
            repository.forge().remove_post(repository.name, ref, copy)
    type(job)._default_manager.filter(pk=job.pk, late_posts=job.late_posts).update(late_posts=0)
