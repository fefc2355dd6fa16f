"""Runs the plan's steps, and keeps work in flight for the faults to hit."""

import random
import sys
import time
import traceback
from collections import defaultdict, deque
from itertools import pairwise

from django.db import connection
from django.db.models import Q
from django.utils import timezone

from benchmarks.drill import plan
from benchmarks.drill.cluster import CONCURRENCY
from benchmarks.drill.faults import Faults
from benchmarks.drill.people import People
from benchmarks.drill.posts import Posts
from benchmarks.drill.verdict import Seen, Verdict
from benchmarks.drill.watching import Page, Takeovers
from tests.support import eventually
from webapp.threads.models import ACTIVE, Status, Thread
from webapp.threads.record import read_events
from webapp.threads.render import transcript

# Turns that run or are about to, without those that wait for a lost worker's lease to expire.
AT_LEAST, AT_MOST = 8, 16
PAGES_DROPPED = 3
TIMEOUT_SECONDS = 240


class Drill:
    def __init__(self, cluster, stack, at_least=AT_LEAST):
        self._at_least = at_least
        self._cluster, self._agent = cluster, cluster.agent
        self._log = stack.enter_context((cluster.folder / "steps.log").open("w", buffering=1))
        self.people = People(cluster, stack)
        self._posts = Posts(cluster, self.people)
        self._takeovers = Takeovers()
        self._pages = {}
        stack.callback(self._stop_watching)
        self.faults = Faults(cluster, stack, self._takeovers)
        self._signals = deque()
        """Those that wait for the last one's worker to be back, while other steps go on."""
        self._put_off = {plan.EDIT: 0, plan.FOLLOW_UP: 0}
        """How many of each wait for a task that can take them."""
        self._hits = defaultdict(list)
        """For each kind of fault, how many turns each one has hit."""
        self._is_ending = False

    def run(self, steps):
        verdict, began = Verdict(), time.monotonic()
        try:
            for number, step in enumerate(steps, 1):
                self._note(f"{number}/{len(steps)} {step}")
                self._take(step)
                connection.close()
            self._settle(verdict)
        except (Exception, KeyboardInterrupt):
            verdict.require(False, f"the drill ended early: {traceback.format_exc()}")
        verdict.figures["seconds"] = round(time.monotonic() - began)
        try:
            self._judge(verdict)
        except Exception:
            verdict.require(False, f"not all was checked: {traceback.format_exc()}")
        return verdict

    def _note(self, text):
        for file in (sys.stderr, self._log):
            print(f"{timezone.now():%H:%M:%S.%f}"[:-3], text, file=file)

    def _take(self, step):
        if step in plan.STARTS:
            self._wait(self._has_room)
            self.people.start(step)
        elif step in self._put_off:
            self._put_off[step] += 1
        elif step in plan.OF_PROVIDER:
            self._agent.faults.append(step)
        elif step in plan.SIGNALS:
            self._signals.append(step)
        elif step == plan.DROP:
            self._count(step, self._wait(self._drop_pages))
        else:
            self._wait(self._working)
            self._count(step, self.faults.strike_server(step))

    def _count(self, fault, turns):
        self._hits[fault].append(turns)
        self._note(f"  {fault} has hit {turns} turns")

    def _drop_pages(self):
        pages = [self._pages[pk] for pk in self._working() if pk in self._pages]
        return sum(page.drop() for page in random.sample(pages, min(len(pages), PAGES_DROPPED)))

    def _follow_up(self):
        """Says whether one was sent. If no task can take it now, it starts one that will."""
        if not self._has_room():
            return False
        if self.people.follow_up():
            return True
        if not self._active().filter(pk__in=self.people.revisited).exists():
            self.people.start(plan.REVISITED)
        return False

    def _working(self):
        """Lists the running turns, and starts tasks if few are on their way, to waste no fault."""
        while self._has_room(self._at_least):
            self.people.start(plan.TASK)
        return self._running()

    def _running(self):
        return [pk for each in self.faults.working().values() for pk in each]

    def _has_room(self, limit=AT_MOST):
        active = list(self._active().values_list("status", flat=True))
        coming = sum(status != Status.RUNNING for status in active)
        # No more than one worker takes, so that a takeover never waits for a free slot.
        return len(active) < CONCURRENCY and coming + len(self._running()) < limit

    def _active(self):
        return Thread.objects.filter(status__in=ACTIVE)

    def _wait(self, condition):
        """Waits for a condition. Meanwhile it does what has been put off, and retries turns."""

        def look():
            self._follow_tasks()
            for thread in Thread.objects.filter(status=Status.FAILED):
                self._note(f"  retrying {thread.pk}: {thread.key.text(thread.turn.sealed_error)}")
                self.people.retry(thread)
            for step, take in {
                plan.EDIT: self.people.edit,
                plan.FOLLOW_UP: self._follow_up,
            }.items():
                if self._put_off[step] and take():
                    self._put_off[step] -= 1
            may_strike = self.faults.are_workers_back() and self._signals
            if may_strike and len(self._working()) >= self._at_least / 2:
                name = self._signals.popleft()
                self._count(name, self.faults.strike_worker(name))
            return condition() or time.sleep(0.1)

        return eventually(look, TIMEOUT_SECONDS)

    def _follow_tasks(self):
        """Has a page open for each task, until that has completed and will not be visited again."""
        open_pages = [pk for pk, page in self._pages.items() if not page.closed]
        if Thread.objects.count() > len(self._pages):
            for pk in set(Thread.objects.values_list("pk", flat=True)) - self._pages.keys():
                self._pages[pk] = Page(self._cluster.web.url, self.people.cookie, pk)
        unedited = [pk for pk in open_pages if not self.people.is_saving(pk)]
        done = Thread.objects.filter(pk__in=unedited, status=Status.COMPLETED)
        if not self._is_ending:  # An attempt can get another turn, in which it compares.
            done = done.exclude(Q(pk__in=self.people.revisited) | Q(race__isnull=False))
        for pk, last in done.values_list("pk", "last_event"):
            if self._pages[pk].after == last:
                self._pages[pk].close()

    def _settle(self, verdict):
        """Injects the faults that are left, and waits for the work to finish."""
        while self._agent.faults:
            self._wait(self._working)
            time.sleep(0.2)
        while left := len(self._signals):
            self._wait(lambda: len(self._signals) < left)
        self._wait(self.faults.are_workers_back)
        while left := sum(self._put_off.values()):
            self._wait(lambda: sum(self._put_off.values()) < left)
        self._wait(lambda: all(save.done() for _, save in self.people.saves))
        for what, condition in {
            "tasks": self._have_tasks_ended,
            "pages": self._have_pages_caught_up,
            "posts on the forge": self._posts.are_on_the_forge,
            "notifications": self._posts.are_sent,
        }.items():
            self._note(f"Waiting for {what}")
            try:
                self._wait(condition)
            except AssertionError as error:
                verdict.require(False, f"waiting for {what}: {error}")

    def _have_tasks_ended(self):
        self._posts.end_lost_claims()  # One can hold a mention in Slack.
        unfinished = Thread.objects.filter(status__in=[*ACTIVE, Status.FAILED])
        return Thread.objects.count() >= self.people.threads and not unfinished.exists()

    def _have_pages_caught_up(self):
        self._is_ending = True
        return all(page.closed for page in self._pages.values())

    def _stop_watching(self):
        self._takeovers.closed = True
        for page in self._pages.values():
            page.close()

    def _judge(self, verdict):
        people, agent = self.people, self._agent
        # A fault of the provider's is the answer to one turn's request.
        verdict.check_faults(self._hits | {name: [1] * n for name, n in agent.injected.items()})
        verdict.check_tasks([*map(self.seen, Thread.objects.all())], people.threads, agent.runs)
        verdict.check_takeovers(self._takeovers.timed)
        verdict.check_requests(agent.server.faults)
        verdict.check_schedules([each.runs.count() for each in people.schedules])
        verdict.check_saves(
            len(people.saves), sum(map(len, people.edits.values())), people.refusals
        )
        self._posts.check(verdict)
        verdict.figures["websocket connections"] = sum(p.connections for p in self._pages.values())

    def seen(self, thread):
        page = self._pages.get(thread.pk)
        events, updates = read_events(thread, 0), page.updates if page else []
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
            follow_ups=self.people.follow_ups[thread.pk],
            edits=self.people.edits[thread.pk],
            is_review=thread.is_review,
        )
