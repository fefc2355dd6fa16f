"""The order of tasks and faults. The seed fixes it; what each fault hits depends on timing."""

import random
from collections import Counter

TASK, ISSUE = "task", "task from an issue"
REVISITED, SCHEDULE = "task that a person comes back to", "scheduled task"
ATTEMPTS, REVIEW = "task with two attempts", "review"
STARTS = (TASK, ISSUE, REVISITED, SCHEDULE, ATTEMPTS, REVIEW)
EDIT, FOLLOW_UP = "saved edit", "follow-up"
OF_PROVIDER = ("provider 429", "provider 500", "stalled stream", "cut stream")
FULL = Counter(
    {
        TASK: 40,
        ISSUE: 10,
        REVISITED: 12,
        SCHEDULE: 12,
        ATTEMPTS: 5,
        REVIEW: 6,
        EDIT: 50,
        FOLLOW_UP: 30,
        "SIGKILL": 8,
        "SIGSTOP": 3,
        "SIGTERM": 6,
        "Redis flush": 12,
        "Redis restart": 6,
        "PostgreSQL restart": 8,
        "dropped websockets": 47,
        **dict.fromkeys(OF_PROVIDER, 30),
    }
)
SHORT = Counter(dict.fromkeys(FULL, 1) | {TASK: 4, ATTEMPTS: 0, REVIEW: 0})


def steps(counts, seed):
    chance = random.Random(seed)
    middle = list((counts - Counter({TASK: 3, REVISITED: 1})).elements())
    chance.shuffle(middle)
    # So that the first faults and the last have something to hit.
    return [REVISITED, TASK, *middle, TASK, TASK]
