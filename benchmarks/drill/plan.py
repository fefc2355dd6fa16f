"""The order of tasks and faults. The seed fixes it; what each fault hits depends on timing."""

import random
from collections import Counter

TASK, ISSUE = "task", "task from an issue"
OF_PROVIDER = ("provider 429", "provider 500", "stalled stream", "cut stream")
FULL = Counter(
    {
        TASK: 90,
        ISSUE: 10,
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
SHORT = Counter(dict.fromkeys(FULL, 1) | {TASK: 7})


def steps(counts, seed):
    chance = random.Random(seed)
    middle = list((counts - Counter({TASK: 4})).elements())
    chance.shuffle(middle)
    # So that the first faults and the last have something to hit.
    return [TASK, TASK, *middle, TASK, TASK]
