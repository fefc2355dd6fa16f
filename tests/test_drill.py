import subprocess
import sys
from dataclasses import replace

import pytest

from agent_worker.events import CallFinished, CallStarted, Edited, Notice, TurnEnded, UserMessage
from benchmarks.drill import plan
from benchmarks.drill.agent import STEPS
from benchmarks.drill.verdict import Seen, Verdict
from tests.support import ROOT, disks, missing

MARKS = [f"step{step}-{'a' * 32}" for step in range(STEPS)]
OTHER = f"step0-{'b' * 32}"


@pytest.mark.gitea
def test_the_short_drill_finds_no_broken_promise(tmp_path):
    if not disks.may_mount():
        missing("the right to make a mount namespace")
    argv = [sys.executable, "-m", "benchmarks.drill", "--short", "--keep", tmp_path / "kept"]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    print(done.stdout, done.stderr, *(each.read_text() for each in tmp_path.glob("kept/*.log")))
    assert f"faults that hit work in flight: {len(plan.FAULTS)}\n" in done.stdout
    # How long a takeover lasts depends on the machine's load, and is for the full drill to judge.
    assert not [s for s in done.stdout.split("BROKEN: ")[1:] if not s.startswith("slow takeover")]
    kept = {each.name for each in (tmp_path / "kept").iterdir()}
    assert kept >= {"steps.log", "database.sql", "homes.tar.gz", "received.json", "forge.json"}


@pytest.mark.parametrize("faults", [1, 200, 2000, 10_000])
def test_a_plan_has_the_faults_asked_for_and_every_kind(faults):
    steps = plan.steps(plan.sized(faults), seed=1)
    assert sum(step in plan.FAULTS for step in steps) >= faults
    assert set(steps) == set(plan.FAULTS + plan.WORK)
    assert steps.count(plan.SCHEDULE) <= plan.MAX_SCHEDULES


def broken(runs=MARKS, asked=1, more=(), **changes):
    events = [UserMessage(text="Go", author="")]
    for mark in MARKS:
        call = {"key": mark, "tool": "shell", "title": mark}
        events += [CallStarted(**call), CallFinished(**call, outcome="ok", output="")]
    numbered = list(enumerate([*events, *more, TurnEnded(status="completed")], 1))
    task = Seen("task", "completed", "", numbered, "\n".join(MARKS), [["a"]], [["a"]])
    verdict = Verdict()
    changes = {name: change(getattr(task, name)) for name, change in changes.items()}
    verdict.check_tasks([replace(task, **changes)], asked, runs)
    return " ".join(verdict.broken)


def test_the_verdict_names_each_broken_promise_of_a_task():
    assert broken() == broken(more=[TurnEnded(status="failed", error="The disk is full.")]) == ""
    assert "2 tasks were asked for" in broken(asked=2)
    assert "ran twice" in broken(runs=[*MARKS, MARKS[0]])
    assert "ran unrecorded" in broken(runs=[*MARKS, OTHER])
    assert "was not counted" in broken(runs=MARKS[1:])
    assert "running" in broken(status=lambda _: "running")
    assert "failed with Oops" in broken(more=[TurnEnded(status="failed", error="Oops")])
    assert "2 answers" in broken(more=[TurnEnded(status="completed")])
    assert "2 messages" in broken(more=[UserMessage(text="Go", author="")])
    assert "gap" in broken(events=lambda events: events[:1] + events[2:])
    assert "doubled" in broken(more=[CallStarted(key=MARKS[0], tool="shell", title="")])
    assert "never ended" in broken(more=[CallStarted(key="new", tool="shell", title="")])
    assert "lost without a word" in broken(patch=lambda patch: patch.partition("\n")[2])
    assert "named as lost, and is there" in broken(more=[Notice(text=MARKS[0])])
    assert "is lost" in broken(edits=lambda _: ["edit-1"])
    edited = Edited(author="Ann", files=["edit-1"])
    assert "shown 2 times" in broken(edits=lambda _: ["edit-1"], more=[edited, edited])
    assert "3 of 4 steps" in broken(follow_ups=lambda _: 1)
    assert "page differs" in broken(watched=lambda updates: updates * 2)


def test_the_verdict_names_each_other_broken_promise():
    link, done, most = "http://localhost/tasks/a/", [["Done"]], {"a": 1}
    for check, sound, *unsound in [
        (Verdict.check_faults, [{"SIGKILL": [0, 2]}], [{"SIGKILL": [0]}]),
        (Verdict.check_schedules, [[1, 1]], [[1, 2]], [[0]]),
        (Verdict.check_reviews, [[[1, 1, 1]]], [[[2, 1, 1]]], [[[1, 1, 0]]]),
        (Verdict.check_forge, [[1], [1]], [[2], [1]], [[1], [2]], [[1], [1, 1]], [[1], []]),
        (Verdict.check_requests, [[]], [["A call has no output."]]),
        (Verdict.check_takeovers, [[(32, 3)]], [[(32, 1)]], [[]]),
        (Verdict.check_saves, [2, 2, []], [2, 1, []]),
        (Verdict.check_outcomes, [{"completed"}, {"failed", "completed"}], [{"completed"}, set()]),
        (
            Verdict.check_sent,
            ["mails", [(1, link), (1, link)], most],
            ["mails", [(1, link), (2, link)], most],
            ["mails", [], most],
        ),
        (
            Verdict.check_slack,
            [done, done, 0],
            [[["Done", "Done"]], done, 0],
            [[["Running"]], done, 0],
            [done, [[]], 0],
            [done, done, 1],
        ),
    ]:
        for arguments in (sound, *unsound):
            check(verdict := Verdict(), *arguments)
            assert len(verdict.broken) == (arguments is not sound), (check, arguments)
