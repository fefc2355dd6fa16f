"""The words of a notification about a task. They add nothing to what its page says."""

from uuid import UUID

from django.conf import settings

from webapp.accounts.access import has_role
from webapp.accounts.models import Role, User
from webapp.notifications.channels import Message
from webapp.notifications.models import Kind
from webapp.notifications.news import News, news_of
from webapp.notifications.outbox import NotYet
from webapp.notifications.sending import topic
from webapp.notifications.watching import is_watching
from webapp.pulls.models import publication_of
from webapp.threads.models import Thread, find_thread
from webapp.threads.retention.zdr import starts_with_zdr

TASK = "task"


@topic(TASK)
def describe_task(user: User, task_id: str) -> Message | None:
    try:
        thread = find_thread(user, UUID(task_id))
    except Thread.DoesNotExist:
        return None
    news = news_of(thread)
    if news is None and thread.active and thread.turn and not thread.turn.is_request:
        raise NotYet  # A compaction or a check may well leave the outcome as it was.
    if news is None or news.kind is None:
        return None
    if news.kind == Kind.NEEDS_YOU:
        if not has_role(user, thread.team, Role.MEMBER):
            return None
        if is_watching(user, thread):
            raise NotYet
    return message_of(news)


def message_of(news: News) -> Message:
    thread, headline = news.thread, str(news.outcome.label)
    if has_zdr(thread):
        return Message(headline, url_of(news), news=news)
    lines = [f"Repository: {thread.repository.name}"]
    if pull := publication_of(thread).url:
        lines.append(f"Pull request: {pull}")
    return Message(headline, url_of(news), thread.title, "\n".join(lines), news)


def url_of(news: News) -> str:
    """Returns the address of the page on which the news can be seen, or the question answered."""
    path = news.question.thread.get_absolute_url() if news.question else news.thread.task_url
    return f"{settings.SITE_URL}{path}"


def has_zdr(thread: Thread) -> bool:
    """Counts the policy of the team and repository too, which reaches a thread a moment later."""
    return thread.zdr or any(starts_with_zdr(each, wished=False) for each in thread.repositories)
