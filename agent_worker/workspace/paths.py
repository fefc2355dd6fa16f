"""Tells what a file is for from its path."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

CI_FILES = (
    "/.github/workflows/",
    "/.github/actions/",
    "/.gitea/workflows/",
    "/.forgejo/workflows/",
    "/.circleci/",
    "/.buildkite/",
    "/.woodpecker*",
    "/.ci/",
    ".gitlab-ci.yml",
    ".drone.yml",
    ".travis.yml",
    "azure-pipelines.yml",
    "Jenkinsfile",
)
_TEST_FOLDERS = ("test/", "tests/", "spec/", "__tests__/")
_TEST_FILES = ("test_*", "*[_.]test.*", "*[_.]spec.*", "*Test.*", "*Tests.*", "tests.py")


@lru_cache
def matcher(*patterns: str) -> Callable[[str], bool]:
    """Returns a test of a path against .gitignore patterns. Raises ValueError for a bad one."""
    from pathspec import GitIgnoreSpec  # Late, since a command's first request does without it.

    return GitIgnoreSpec.from_lines(patterns).match_file


def is_ci_file(path: str) -> bool:
    return matcher(*CI_FILES)(path)


def is_test(path: str) -> bool:
    return matcher(*_TEST_FOLDERS, *_TEST_FILES)(path)


def matching(patterns: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Returns the paths that match .gitignore patterns. Raises ValueError for an invalid one."""
    return list(filter(matcher(*patterns), paths))


def protected(patterns: Sequence[str], paths: Iterable[str], links: Iterable[str]) -> list[str]:
    """Returns the protected paths, ignoring case, and the `links` in a protected folder's place."""
    folded = [each.lower() for each in patterns]
    matches = matcher(*folded)
    found = {path for path in paths if matches(path.lower().replace("\n", " "))}
    for link in links:
        folder = f"{link.lower()}/"
        if matches(folder) or any(each.lstrip("/").startswith(folder) for each in folded):
            found.add(link)
    return sorted(found)
