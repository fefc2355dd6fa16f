from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.order import slow_first


def file_of(count, name, *fixtures):
    return [SimpleNamespace(path=Path(name), fixturenames=fixtures) for _ in range(count)]


ITEMS = [
    *file_of(21, "test_quick.py"),
    *file_of(2, "test_cli.py", "empty_install"),
    *file_of(7, "browser/test_page.py"),
    *file_of(1, "test_drill.py"),
]


def test_each_process_begins_with_a_slow_file():
    ordered = slow_first(ITEMS, 3)
    firsts = [ordered[start].path.stem for start in (0, 10, 20)]
    assert firsts == ["test_drill", "test_page", "test_cli"]


@pytest.mark.parametrize("processes", [1, 2, 5, 40])
def test_every_test_runs_once(processes):
    assert Counter(map(id, slow_first(ITEMS, processes))) == Counter(map(id, ITEMS))
