"""Reads what has reached people: on the forge, by mail, in Slack and by webhook."""

import json
from datetime import timedelta

from django.utils import timezone

from webapp.notifications import outbox
from webapp.notifications.models import Notification
from webapp.pulls.models import StatusComment
from webapp.slack.models import Event, StatusMessage
from webapp.threads.models import Thread
from webapp.webhooks.models import Delivery

OUTBOXES = (Notification, Delivery, Event, StatusMessage)


class Posts:
    def __init__(self, cluster, people):
        self._cluster, self._people, self._shop = cluster, people, people.shop

    def are_on_the_forge(self):
        people = self._people
        if StatusComment.objects.filter(due_at__lte=timezone.now()).exists():
            return False
        has_comments = all(map(self._shop.bot_comments, people.issues))
        return has_comments and all(map(self._reviews_of, people.reviewed))

    def end_lost_claims(self):
        """Cuts short the five minutes of a lost worker's claim, and the wait after a failure."""
        now = timezone.now()
        for table in OUTBOXES:
            old = table.objects.filter(due_at__lt=now + outbox.CLAIM - timedelta(seconds=30))
            old.filter(due_at__gt=now + timedelta(seconds=10)).update(due_at=now)

    def are_sent(self):
        self.end_lost_claims()
        if StatusMessage.objects.filter(again=True).exists():
            return False
        return not any(table.objects.exclude(due_at=None).exists() for table in OUTBOXES)

    def check(self, verdict):
        self._check_forge(verdict)
        people, cluster = self._people, self._cluster
        tasks = list(Thread.objects.filter(listed=True))
        most = {str(each.task_id): self._most_news(each) for each in tasks}
        in_slack = {str(each.task_id) for each in tasks if each.created_by_id == people.chatter.pk}
        mails = [(each["Message-ID"], each.get_content()) for each in cluster.smtp.mails]
        verdict.check_sent("mails", mails, {k: n for k, n in most.items() if k not in in_slack})
        hooks = cluster.webhooks
        verdict.check_sent("webhook messages", hooks, most)
        told = {(data["id"], data["outcome"]) for data in (json.loads(b)["data"] for _, b in hooks)}
        verdict.check_outcomes({(str(t.task_id), t.task_outcome.value) for t in tasks}, told)
        self._check_slack(verdict, sum(most[task] for task in in_slack))

    def _most_news(self, task):
        """Allows one for each answer and failure. An edit that stays unsaved for a time is two."""
        people = self._people
        answers = 1 + people.follow_ups[task.pk]
        return answers + people.retries[task.task_id] + 2 * people.troubled_saves[task.pk]

    def _check_forge(self, verdict):
        people, shop = self._people, self._shop
        pulls = [each for each in shop.listed("pulls") if each["number"] not in people.reviewed]
        verdict.check_forge(
            comments=[len(shop.bot_comments(number)) for number in people.issues],
            commits=[len(shop.commits(pull["head"]["ref"])) for pull in pulls],
        )
        posts = (self._reviews_of, shop.bot_replies, shop.bot_comments)
        verdict.check_reviews([[len(each(n)) for each in posts] for n in people.reviewed])

    def _check_slack(self, verdict, most):
        slack, people = self._cluster.slack, self._people
        posted, direct = slack.posted(), slack.told(people.in_slack)
        verdict.check_slack(
            replies=[[m["text"] for m in posted if m["thread_ts"] == ts] for ts in people.mentions],
            direct=[
                [m["text"] for m in direct if str(pk) in str(m)] for pk in people.told_in_slack
            ],
            spare=len(direct) - most,
        )

    def _reviews_of(self, number):
        return [r for r in self._shop.call("GET", f"pulls/{number}/reviews") if r["body"]]
