"""The order of tasks and faults. The seed fixes it; what each fault hits depends on timing."""

import math
import random
from collections import Counter

TASK, ISSUE = "task", "task from an issue"
REVISITED, SCHEDULE = "task that a person comes back to", "scheduled task"
ATTEMPTS, REVIEW = "task with two attempts", "review"
MENTION, TOLD_IN_SLACK = "task from Slack", "task of a person who is told in Slack"
STARTS = (TASK, ISSUE, REVISITED, SCHEDULE, ATTEMPTS, REVIEW, MENTION, TOLD_IN_SLACK)
EDIT, FOLLOW_UP = "saved edit", "follow-up"

SIGNALS = ("SIGKILL", "SIGSTOP", "SIGTERM")
OF_PROVIDER = ("provider 429", "provider 500", "stalled stream", "cut stream")
DROP = "dropped websockets"
FULL_HOME, FULL_STORAGE, FULL_DATABASE = "full home", "full storage", "full database disk"
OF_DISKS = (FULL_HOME, FULL_STORAGE, FULL_DATABASE)

# A fault that takes seconds to get over is rarer, so that a run of these takes about 20 minutes.
FAULTS = Counter(
    {
        "SIGKILL": 40,
        "SIGSTOP": 12,
        "SIGTERM": 28,
        "Redis flush": 100,
        "Redis restart": 40,
        "Redis freeze": 15,
        "PostgreSQL restart": 40,
        "PostgreSQL freeze": 15,
        FULL_HOME: 40,
        FULL_STORAGE: 20,
        FULL_DATABASE: 30,
        DROP: 500,
        **dict.fromkeys(OF_PROVIDER, 280),
    }
)
WORK = Counter(
    {
        TASK: 250,
        ISSUE: 30,
        REVISITED: 50,
        SCHEDULE: 60,
        ATTEMPTS: 20,
        REVIEW: 20,
        MENTION: 20,
        TOLD_IN_SLACK: 20,
        EDIT: 250,
        FOLLOW_UP: 120,
    }
)
MAX_SCHEDULES = 200  # A team can have no more saved tasks.
SHORT = Counter(dict.fromkeys(FAULTS + WORK, 1) | {TASK: 3, ATTEMPTS: 0, REVIEW: 0})


def sized(faults):
    """Returns how often to take each step, for at least that many faults."""
    scale = faults / FAULTS.total()
    counts = Counter({step: math.ceil(n * scale) for step, n in (FAULTS + WORK).items()})
    counts[SCHEDULE] = min(counts[SCHEDULE], MAX_SCHEDULES)
    return counts


def steps(counts, seed):
    """Shuffles the steps. Each kind is spread over the whole run, so that no stretch is calm."""
    chance, counts = random.Random(seed), counts - Counter({TASK: 1, REVISITED: 1})
    places = {
        (number + chance.random()) / count: step
        for step, count in counts.items()
        for number in range(count)
    }
    return [REVISITED, TASK, *(places[place] for place in sorted(places))]
