import os
import shutil
import subprocess

import pytest

from tests.browser.conftest import _no_quicker_than_scripts, browser, page  # noqa: F401
from tests.compose import engine
from tests.support import ROOT
from tests.support.gitea import CACHE


@pytest.fixture(scope="session")
def docker():
    """Ask for it first, so that the other servers start in its network."""
    pulls = os.environ.get("PULL_IMAGES") == "1"
    with engine.docker(CACHE / ("docker-pulled" if pulls else "docker-stand-ins")) as client:
        if not pulls:
            engine.build_stand_ins(client)
        yield client


@pytest.fixture
def clone(tmp_path):
    """The files that a clone would have, with the changes that are not yet committed."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


@pytest.fixture
def compose(docker, clone):
    def run(*arguments):
        return docker("compose", *arguments, cwd=clone)

    yield run
    print(run("logs", "--no-color", "--tail=200"))
