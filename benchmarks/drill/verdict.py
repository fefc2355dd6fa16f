"""Checks the recovery guarantees against what the drill saw."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.drill.agent import MARK, STEPS

TAKEOVER_SECONDS = 30
DONE = "Done"
# The only reasons for which a turn may fail. A person then retries it.
CAUSES = ("The disk is full", "workers died", "The database failed")


@dataclass
class Seen:
    name: str
    status: str
    error: str
    events: list
    """Pairs of a number and an event."""
    patch: str
    watched: list
    """The entries that a websocket got, an update at a time."""
    recorded: list
    """The entries rendered from the stored events."""
    follow_ups: int = 0
    edits: Sequence[str] = ()
    """The files that a person was told had been saved."""
    is_review: bool = False

    def of(self, kind):
        return [event for _, event in self.events if event.type == kind]


class Verdict:
    def __init__(self):
        self.figures = {}
        self.broken = []

    def __str__(self):
        lines = [f"{name}: {value}" for name, value in self.figures.items()]
        lines += [f"BROKEN: {each}" for each in self.broken]
        return "\n".join([*lines, f"broken promises: {len(self.broken)}"])

    def require(self, holds, otherwise):
        if not holds:
            self.broken.append(otherwise)

    def check_faults(self, hits):
        """Counts the faults, each given as the number of running turns that it has hit."""
        every = [turns for each in hits.values() for turns in each]
        self.figures["faults"] = len(every)
        self.figures["faults that hit work in flight"] = sum(map(bool, every))
        for name, each in sorted(hits.items()):
            hit = sum(map(bool, each))
            self.figures[f"  {name}"] = f"{len(each)}, of which {hit} hit {sum(each)} turns"
            self.require(hit, f"no {name} hit any work, so the drill shows nothing about that")

    def check_tasks(self, tasks, asked, runs):
        self.require(len(tasks) == asked, f"{asked} tasks were asked for, and {len(tasks)} exist")
        started = set().union(*(_marks(e.title for e in t.of("call_started")) for t in tasks))
        twice = [mark for mark, count in Counter(runs).items() if count > 1]
        self.require(not twice, f"commands ran twice: {twice}")
        self.require(set(runs) <= started, f"commands ran unrecorded: {set(runs) - started}")
        for task in tasks:
            self._check_record(task)
            self._check_work(task, set(runs))
            self._check_edits(task)
        outcomes = Counter(event.outcome for task in tasks for event in task.of("call_finished"))
        errors = [error for task in tasks for error in _failures(task)]
        self.figures["tasks"] = len(tasks)
        self.figures |= {f"  {k}": v for k, v in Counter(task.status for task in tasks).items()}
        self.figures |= {
            "events": sum(len(task.events) for task in tasks),
            **{f"turns retried after '{c}'": sum(c in e for e in errors) for c in CAUSES},
            "follow-ups": sum(task.follow_ups for task in tasks),
            "edits saved": sum(len(task.edits) for task in tasks),
            "commands run": len(runs),
            "  twice": len(twice),
            "calls reported as interrupted": outcomes["interrupted"],
            "calls named as lacking from a checkpoint": sum(len(_lost(task)) for task in tasks),
        }

    def _check_record(self, task):
        name, numbers = task.name, [number for number, _ in task.events]
        self.require(task.status == "completed", f"{name}: {task.status} {task.error}")
        for error in _failures(task):
            self.require(any(each in error for each in CAUSES), f"{name}: failed with {error}")
        self.require(numbers == list(range(1, len(numbers) + 1)), f"{name}: events have a gap")
        self.require(task.watched == task.recorded, f"{name}: its page differs from the record")
        answers = len(task.of("turn_ended")) - len(_failures(task))
        for kind, count in {"messages": len(task.of("user_message")), "answers": answers}.items():
            self.require(count == 1 + task.follow_ups, f"{name}: {count} {kind}")
        begun, ended = ([e.key for e in task.of(k)] for k in ("call_started", "call_finished"))
        for keys in (begun, ended):
            self.require(len(keys) == len(set(keys)), f"{name}: a call's event is doubled")
        self.require(set(begun) <= set(ended), f"{name}: a call never ended")

    def _check_work(self, task, runs):
        """Checks that the diff has all successful work, except what was reported as lost."""
        if task.status != "completed" or task.is_review:
            return
        well = _marks(event.title for event in task.of("call_finished") if event.outcome == "ok")
        kept, lost = _marks([task.patch]), _lost(task)
        self.require(well <= runs, f"{task.name}: a command's run was not counted")
        self.require(well - lost <= kept, f"{task.name}: work was lost without a word")
        surely = _marks(each.text for each in task.of("notice") if "may lack" not in each.text)
        self.require(not kept & surely, f"{task.name}: work was named as lost, and is there")
        steps = {mark.partition("-")[0] for mark in kept}
        asked = STEPS + task.follow_ups
        self.require(len(steps) == asked, f"{task.name}: it has {len(steps)} of {asked} steps")

    def _check_edits(self, task):
        named = Counter(file for event in task.of("edited") if event.author for file in event.files)
        for file in task.edits:
            self.require(file in task.patch, f"{task.name}: the saved {file} is lost")
            self.require(named[file] == 1, f"{task.name}: {file} is shown {named[file]} times")

    def check_schedules(self, runs):
        self.require(set(runs) <= {1}, f"runs of each schedule: {runs}")
        self.figures |= {"schedules": len(runs), "  runs": sum(runs)}

    def check_saves(self, asked, saved, refusals):
        self.require(saved == asked, f"{asked - saved} edits were refused again and again")
        self.figures["saves refused, and tried again"] = len(refusals)

    def check_sent(self, what, sent, most):
        """Checks pairs of an id and a text. One may be sent again, but only under the same id."""
        texts = dict(sent)
        for task, limit in most.items():
            count = sum(f"/tasks/{task}" in text for text in texts.values())
            self.require(1 <= count <= limit, f"{task}: {count} {what}")
        self.figures[what] = f"{len(texts)}, and {len(sent) - len(texts)} sent again"

    def check_outcomes(self, final, told):
        self.require(final <= told, f"no webhook message told of {final - told}")

    def check_slack(self, replies, direct, spare):
        """Checks that each mention and each person's task has one message, which says Done."""
        for what, each in {"mention": replies, "task in direct messages": direct}.items():
            is_once = all(texts == [DONE] for texts in each)
            self.require(is_once, f"Slack's messages for each {what}: {each}")
        self.require(spare <= 0, f"{spare} direct messages too many")
        self.figures["messages in Slack"] = sum(map(len, [*replies, *direct]))

    def check_reviews(self, posts):
        """Checks that each pull request has one review, one line comment and one status comment."""
        self.require(all(each == [1, 1, 1] for each in posts), f"posts of each review: {posts}")
        self.figures["reviews"] = len(posts)

    def check_takeovers(self, timed):
        """Checks pairs of a takeover's seconds and those in which other faults held it up."""
        self.require(timed, "no turn was taken over, so the drill shows nothing about that")
        self.figures["takeovers"] = len(timed)
        if timed:
            seconds = [total for total, _ in timed]
            most = round(max(total - down for total, down in timed), 1)
            self.figures["  median seconds"] = round(statistics.median(seconds), 1)
            self.figures["  most seconds"] = round(max(seconds), 1)
            self.figures["  most seconds, less outages"] = most
            self.require(most <= TAKEOVER_SECONDS, f"slow takeover: {most} s")

    def check_requests(self, rejected):
        self.require(not rejected, f"the provider rejected a history: {rejected}")

    def check_forge(self, comments, commits):
        """Checks that each issue has one comment by Treadle, and each pull request one commit."""
        once = [1] * len(comments)
        self.require(comments == once, f"comments on each issue: {comments}")
        self.require(commits == once, f"commits of {len(once)} issues' pull requests: {commits}")
        self.figures |= {"issues": len(once), "  comments": sum(comments)}
        self.figures |= {"  pull requests": len(commits), "  commits": sum(commits)}


def _marks(texts):
    return {found[0] for text in texts for found in MARK.finditer(text)}


def _failures(task):
    return [event.error for event in task.of("turn_ended") if event.status == "failed"]


def _lost(task):
    return _marks(notice.text for notice in task.of("notice"))
