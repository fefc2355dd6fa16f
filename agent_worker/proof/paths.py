"""Tells from a path whether a file belongs to the tests."""

from agent_worker.workspace.paths import is_test, matcher

_SUPPORT = (
    *("conftest.py", "testdata/", "__snapshots__/", "__mocks__/", "__fixtures__/", "*.snap"),
    *("*_tests.py", "test-*.[cm]js", "test-*.[jt]s", "*-test.[cm]js", "*-test.[jt]s"),
    *("test.[cm]js", "test.[jt]s", "tests.rs"),
)


def is_test_file(path: str) -> bool:
    """Says whether a file is a test, or a fixture, snapshot or helper that tests use."""
    return is_test(path) or matcher(*_SUPPORT)(path)
