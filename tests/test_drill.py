import subprocess
import sys
from dataclasses import replace
from email.message import EmailMessage

import pytest

from agent_worker.events import CallFinished, CallStarted, TurnEnded, UserMessage
from benchmarks.drill.agent import STEPS
from benchmarks.drill.verdict import Seen, Verdict
from tests.support import ROOT

MARKS = [f"step{step}-{'a' * 32}" for step in range(STEPS)]


@pytest.mark.gitea
def test_the_short_drill_finds_no_broken_promise(tmp_path):
    argv = [
        sys.executable,
        "-m",
        "benchmarks.drill",
        "--short",
        "--seed=2",
        "--logs",
        tmp_path / "log",
    ]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    print(done.stdout, done.stderr, (tmp_path / "log").read_text())
    assert "takeovers: " in done.stdout
    # How long a takeover lasts depends on the machine's load, and is for the full drill to judge.
    assert not [s for s in done.stdout.split("BROKEN: ")[1:] if not s.startswith("slow takeover")]


def broken(runs=MARKS, **changes):
    events = [UserMessage(text="Go", author="")]
    for mark in MARKS:
        call = {"key": mark, "tool": "shell", "title": mark}
        events += [CallStarted(**call), CallFinished(**call, outcome="ok", output="")]
    numbered = list(enumerate([*events, TurnEnded(status="completed")], 1))
    task = Seen("task", "completed", "", numbered, "\n".join(MARKS), [["a"]], [["a"]])
    verdict = Verdict()
    changes = {name: change(getattr(task, name)) for name, change in changes.items()}
    verdict.check_tasks([replace(task, **changes)], 1, runs)
    return " ".join(verdict.broken)


def test_the_verdict_names_each_broken_promise():
    assert broken() == ""
    assert "ran twice" in broken(runs=[*MARKS, MARKS[0]])
    assert "running" in broken(status=lambda _: "running")
    assert "gap" in broken(events=lambda events: events[:1] + events[2:])
    assert "doubled" in broken(events=lambda events: [*events, (len(events) + 1, events[2][1])])
    assert "lost without a word" in broken(patch=lambda patch: patch.partition("\n")[2])
    assert "is lost" in broken(edits=lambda _: ["edit-1"])
    assert "3 of 4 steps" in broken(follow_ups=lambda _: 1)
    assert "page differs" in broken(watched=lambda updates: updates * 2)


def test_the_verdict_counts_runs_reviews_and_mails():
    def mail(message_id):
        made = EmailMessage()
        made["Message-ID"] = message_id
        made.set_content("http://localhost/tasks/a/")
        return made

    verdict = Verdict()
    verdict.check_schedules([1, 1])
    verdict.check_reviews([[1, 1, 1]])
    verdict.check_mail([mail("<1@a>"), mail("<1@a>")], {"a": 1})
    assert verdict.broken == []
    verdict.check_schedules([1, 2])
    verdict.check_reviews([[2, 1, 1]])
    verdict.check_mail([mail("<1@a>"), mail("<2@a>")], {"a": 1, "b": 1})
    assert len(verdict.broken) == 4
