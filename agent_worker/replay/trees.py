"""Decides from its files whether a change can be a case, and lays its tests over other trees."""

from collections.abc import Iterable, Sequence

from agent_worker.proof.paths import is_test_file
from agent_worker.reports.configuration import runner_configuration
from agent_worker.workspace.commits import Commits
from agent_worker.workspace.paths import matching

_ABSENT, _SUBMODULE = "000000", "160000"
# Python would load these in place of a runner, or as its plug-ins.
_STAND_INS = (
    *("/pytest.py", "/pytest/", "/_pytest/", "/pluggy*", "/unittest.py", "/unittest/"),
    *("usercustomize.py", "*.pth", "*.dist-info/", "*.egg-info/", "*.pyc", "node_modules/"),
)


def paths_of_tests(paths: Iterable[str], commands: Sequence[str] = ()) -> set[str]:
    """Selects the paths that decide what is tested and how, as opposed to the code under test."""
    listed = list(paths)
    return {*filter(is_test_file, listed), *runner_configuration(listed, commands)}


def submodule_paths(git: Commits, one: str, other: str) -> set[str]:
    """Returns where two trees differ in a submodule."""
    both_ways = (*git.differences(one, other).items(), *git.differences(other, one).items())
    return {path for path, entry in both_ways if entry.mode == _SUBMODULE}


def with_tests_of(git: Commits, commit: str, tree: str, commands: Sequence[str]) -> str:
    """Returns the tree with exactly the commit's tests, runner configuration and submodules.

    Any others that the tree has are deleted, so that they cannot change a result.
    """
    real = git.tree_of(commit)
    differing = git.differences(tree, real)
    added = [path for path, entry in differing.items() if entry.mode == _ABSENT]
    reset = paths_of_tests(differing, commands) | submodule_paths(git, tree, real)
    reset.update(matching(_STAND_INS, added))
    return git.replacing(tree, {path: differing[path] for path in sorted(reset)})
