import pytest

from tests.support.runners import Project


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path / "box") as box:
        yield box
