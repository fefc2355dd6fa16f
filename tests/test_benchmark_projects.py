"""Real projects, fetched from the registries that this host uses."""

import pytest

from benchmarks.projects import Result, attempt, standing_in_for_the_model
from benchmarks.projects.sources import PROJECTS, as_repository
from tests.support import program
from webapp.environments.report import CheckProof, Overview, SetupProof


@pytest.mark.parametrize("name", ["itsdangerous", "schedule"])
def test_a_real_project_reaches_passing_tests_by_itself(name, install, tmp_path):
    program("npm")
    (source,) = (each for each in PROJECTS if each.name == name)
    with standing_in_for_the_model(install):
        result = attempt(install, as_repository(source, tmp_path / name))
    assert not result.fault, result.overview.model_dump_json(indent=1)


@pytest.mark.parametrize(
    ("verdict", "tail", "counts"),
    [
        ("failed", "1 failed, 20 passed in 0.1s", True),
        ("slow", "tests/test_a.py ......  [ 12%]", False),
        ("failed", "3 problems (3 errors, 0 warnings)", False),
        ("slow", "", False),
        ("not_started", "Connection refused\n1 passed", False),
    ],
)
def test_a_project_counts_only_if_a_test_passed(verdict, tail, counts):
    proof = SetupProof(checks=[CheckProof(command="test", verdict=verdict, tail=tail)])
    overview = Overview(state="ready", summary="", proof=proof)
    assert (not Result(overview, False, 1).fault) == counts
    assert Result(overview, True, 1).fault
