"""Runs the plan's steps, and then gathers what the verdict needs."""

import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise

from django.db import connection
from django.utils import timezone

from benchmarks.drill import plan
from benchmarks.drill.faults import SIGNALS, Faults
from benchmarks.drill.people import People
from benchmarks.drill.verdict import Seen, Verdict
from benchmarks.drill.watching import Page, Takeovers
from tests.support import eventually
from webapp.notifications import outbox
from webapp.notifications.models import Notification
from webapp.pulls.models import StatusComment
from webapp.threads.models import ACTIVE, Status, Thread
from webapp.threads.record import read_events
from webapp.threads.render import transcript

# Fewer than one worker takes, so that a takeover never waits for a free place.
AT_ONCE = 12
TIMEOUT_SECONDS = 240


class Drill:
    def __init__(self, cluster, stack):
        self._cluster, self._agent = cluster, cluster.agent
        self._people = People(cluster, stack)
        self._takeovers = Takeovers()
        self._pages = {}
        stack.callback(self._stop_watching)
        self._faults = Faults(cluster, stack, self._takeovers)
        self._injected = Counter()
        self._is_ending = False

    def run(self, steps):
        began = time.monotonic()
        for number, step in enumerate(steps, 1):
            print(
                f"{time.monotonic() - began:4.0f} s {number}/{len(steps)} {step}", file=sys.stderr
            )
            self._take(step)
            connection.close()
        self._faults.wait_for_workers()
        self._settle()
        return self._judge(time.monotonic() - began)

    def _take(self, step):
        if step in plan.STARTS:
            self._wait(lambda: self._active().count() < AT_ONCE)
            self._people.start(step)
        elif step == plan.EDIT:
            self._wait(self._people.edit)
        elif step == plan.FOLLOW_UP:
            self._wait(self._follow_up)
        elif step in plan.OF_PROVIDER:
            self._agent.faults.append(step)
        else:
            if step in SIGNALS:
                self._faults.wait_for_workers()
            self._wait(self._is_busy)
            if step in SIGNALS:
                self._faults.strike_worker(step)
            elif step == "dropped websockets":
                self._wait(lambda: sum(page.drop() for page in self._pages.values()))
            else:
                self._faults.strike_server(step)
            self._injected[step] += 1

    def _follow_up(self):
        """Says whether one was sent. If no task could ever take it, it starts one that can."""
        if self._people.follow_up():
            return True
        if not self._active().filter(pk__in=self._people.revisited).exists():
            self._wait(lambda: self._active().count() < AT_ONCE)
            if self._people.follow_up():
                return True
            self._people.start(plan.REVISITED)
        return False

    def _is_busy(self):
        """Says whether a task runs, and submits one if none is active, so no fault is wasted."""
        if not self._active().exists():
            self._people.start(plan.TASK)
        return Thread.objects.filter(status=Status.RUNNING).exists()

    def _active(self):
        return Thread.objects.filter(status__in=ACTIVE)

    def _wait(self, condition):
        def look():
            time.sleep(0.1)
            for pk, status, last in Thread.objects.values_list("pk", "status", "last_event"):
                if pk not in self._pages:
                    self._pages[pk] = Page(self._cluster.web.url, self._people.cookie, pk)
                if self._is_ending or pk not in self._people.revisited:
                    self._pages[pk].closed |= status not in ACTIVE and self._pages[pk].after == last
            return condition()

        eventually(look, TIMEOUT_SECONDS)

    def _settle(self):
        """Waits for the work to finish. The verdict reports whatever did not finish in time."""
        while self._agent.faults:
            self._wait(self._is_busy)
        people = self._people
        for save in people.saves:
            save.result()
        self._is_ending = True
        for what, condition in {
            "tasks": lambda: Thread.objects.count() >= people.threads and not self._active(),
            "pages": lambda: all(page.closed for page in self._pages.values()),
            "comments": lambda: all(map(people.shop.bot_comments, people.issues)),
            "reviews": lambda: all(map(self._reviews_of, people.reviewed)),
            "edits": lambda: not StatusComment.objects.filter(due_at__lte=timezone.now()),
            "mail": _has_sent_mail,
        }.items():
            print(f"Waiting for {what}", file=sys.stderr)
            with suppress(AssertionError):
                self._wait(condition)

    def _stop_watching(self):
        self._takeovers.closed = True
        for page in self._pages.values():
            page.closed = True

    def _judge(self, seconds):
        verdict, people = Verdict(), self._people
        verdict.figures["seconds"] = round(seconds)
        verdict.count_faults(self._injected + self._agent.injected)
        tasks = [self._seen(each) for each in Thread.objects.all()]
        verdict.check_tasks(tasks, people.threads, self._agent.runs)
        verdict.check_takeovers(self._takeovers.seconds)
        verdict.check_requests(self._agent.server.faults)
        verdict.check_schedules([each.runs.count() for each in people.schedules])
        verdict.check_mail(self._cluster.smtp.mails, self._most_mails())
        self._check_forge(verdict)
        unsaved = len(people.saves) - verdict.figures["edits saved"]
        verdict.require(not unsaved, f"{unsaved} edits were refused again and again")
        verdict.figures["saves refused, and tried again"] = len(people.refusals)
        verdict.figures["websocket connections"] = sum(p.connections for p in self._pages.values())
        return verdict

    def _check_forge(self, verdict):
        people, shop = self._people, self._people.shop
        pulls = [each for each in shop.pulls() if each["number"] not in people.reviewed]
        verdict.check_forge(
            comments=[len(shop.bot_comments(number)) for number in people.issues],
            commits=[len(shop.commits(pull["head"]["ref"])) for pull in pulls],
        )
        posts = (self._reviews_of, shop.bot_replies, shop.bot_comments)
        verdict.check_reviews([[len(each(n)) for each in posts] for n in people.reviewed])

    def _reviews_of(self, number):
        return [r for r in self._people.shop.call("GET", f"pulls/{number}/reviews") if r["body"]]

    def _most_mails(self):
        """Allows a mail for each answer. A follow-up can overtake that of the answer before it."""
        listed = Thread.objects.filter(listed=True)
        return {str(each.task_id): 1 + self._people.follow_ups[each.pk] for each in listed}

    def _seen(self, thread):
        events, updates = read_events(thread, 0), self._pages[thread.pk].updates
        ends = [0, *(after for after, _ in updates[:-1]), thread.last_event]
        recorded = [
            transcript.entries([each for each in events if start < each[0] <= end])
            for start, end in pairwise(ends)
        ]
        return Seen(
            str(thread.pk),
            thread.status,
            thread.key.text(thread.turn.sealed_error),
            events,
            thread.patch().decode(),
            watched=[entries for _, entries in updates],
            recorded=recorded,
            follow_ups=self._people.follow_ups[thread.pk],
            edits=self._people.edits[thread.pk],
            is_review=thread.is_review,
        )


def _has_sent_mail():
    """Says whether the outbox is empty. It cuts short the five minutes of a lost worker's claim."""
    soon = timezone.now() + outbox.CLAIM - timedelta(seconds=10)
    Notification.objects.filter(due_at__lt=soon).exclude(claim=None).update(due_at=timezone.now())
    return not Notification.objects.exclude(due_at=None).exists()
