"""Orders the tests so that a run ends with quick ones, and no core idles while a slow one ends."""

from collections import defaultdict
from itertools import islice

# The files with tests that take half a minute or more.
LONGEST = {
    "marker",
    "drill",
    "benchmarks",
    "any_life",
    "every_page",
    "compaction",
    "postgres",
    "preview",
}


def slow_first(items, processes):
    """xdist cuts the list into equal parts, one for each process, so each part begins slow."""
    slow_files, quick = defaultdict(list), []
    for item in sorted(items, key=_rank):
        (slow_files[item.path] if _rank(item) < 3 else quick).append(item)
    parts = [[] for _ in range(processes)]
    for number, tests in enumerate(slow_files.values()):  # A file's tests can share a server.
        parts[number % processes] += tests
    ordered, rest = [], iter(quick)
    for number, part in enumerate(parts):
        size = (len(items) - len(ordered)) // (processes - number)
        ordered += [*part, *islice(rest, max(0, size - len(part)))]
    return [*ordered, *rest]


def _rank(item):
    if item.path.stem.removeprefix("test_") in LONGEST:
        return 0
    if item.path.parent.name == "browser":
        return 1
    return 2 if {"empty_install", "either_install"} & set(item.fixturenames) else 3
