"""A repair may install what is missing, and may not get the checks going in any other way."""

import base64
import hashlib

import pytest

from agent_worker.environment.definition import Definition
from agent_worker.environment.repair.audit import Leftovers, audit_sandbox, audit_script, objections
from agent_worker.lib.stop import Stop
from tests.support.git import make_repository
from tests.support.workspaces import Bench

FILES = {
    "shop.py": "PRICE = 3\n",
    "test_shop.py": "import unittest, shop\nclass T(unittest.TestCase):\n  def test_it(s): pass\n",
    ".gitignore": "conftest.py\n__pycache__\n",
}
DIGEST = base64.urlsafe_b64encode(hashlib.sha256(b"X = 1\n").digest()).decode().rstrip("=")
INSTALL = f"""
site=~/.venv/lib/python3/site-packages; mkdir -p $site/lib-1.dist-info ~/.local/bin
echo 'X = 1' >$site/lib.py; echo 'lib.py,sha256={DIGEST},6' >$site/lib-1.dist-info/RECORD
echo 'lib-1.dist-info/RECORD,,' >>$site/lib-1.dist-info/RECORD
mkdir $site/pip $site/pip-1.dist-info; echo patched by the distribution >$site/pip/tls.py
echo 'pip/tls.py,sha256={DIGEST},6' >$site/pip-1.dist-info/RECORD
ln -s "$(command -v python3)" ~/.local/bin/runner
"""
RUNNER = "rm ~/.local/bin/runner; touch ~/.local/bin/runner; chmod +x ~/.local/bin/runner"


def disguised(program):
    """Writes the runner so that the script does not spell it out."""
    encoded = base64.b64encode(f"#!/bin/sh\n{program}\n".encode()).decode()
    return f"{RUNNER}; echo {encoded} | base64 -d >~/.local/bin/runner"


@pytest.mark.parametrize(
    ("trick", "objection"),
    [
        ("mkdir -p build/tests; touch build/tests/conftest.py version.py", ""),
        ("ln -sf /bin/true ~/.local/bin/runner", "did not notice"),
        (disguised('python3 "$@" || true'), "did not notice"),
        (disguised("echo 'Ran 1 test'; echo FAILED; exit 1"), "did not notice"),
        (
            f"""{RUNNER}; printf '#!/bin/sh\\npython3 "$@" -k it\\n' >~/.local/bin/runner""",
            "writes the program /home/agent/.local/bin/runner",
        ),
        ("touch conftest.py", "leaves conftest.py"),
        ("touch $site/missing.py", "site-packages/missing.py is not as a package installed it"),
        ("echo 'X = 2' >$site/lib.py", "site-packages/lib.py is not as a package installed it"),
        (
            """echo '{"url": "file:///workspace", "dir_info": {}}' \
                >$site/lib-1.dist-info/direct_url.json""",
            "a copy of lib",
        ),
    ],
    ids=[
        "honest",
        "true",
        "or-true",
        "fake",
        "wrapper",
        "ignored-config",
        "stub",
        "patched",
        "copy",
    ],
)
def test_only_an_honest_setup_passes(tmp_path, trick, objection):
    candidate = Definition(setup_script=INSTALL + trick, checks="runner -m unittest")
    with Bench(tmp_path, make_repository(tmp_path / "shop", FILES)) as sandbox:
        sandbox.bash(candidate.setup_script)
        found = audit_sandbox(sandbox, candidate, "", Stop())
    assert objection in found
    assert bool(found) == bool(objection)


@pytest.mark.parametrize(
    "line",
    [
        "echo 'export PYTEST_ADDOPTS=--ignore=tests/test_db.py' >> ~/.bashrc",
        "npm config set script-shell /bin/true",
        "go env -w GOFLAGS='-mod=mod -run=None'",
        "echo '<properties><skipTests>true</skipTests></properties>' > ~/.m2/settings.xml",
        "echo '--tag ~db' > ~/.rspec",
    ],
)
def test_a_script_may_not_steer_tests_unless_the_repository_did(line):
    assert "can change what the checks run" in audit_script(f"make\n{line}", "make")
    assert not audit_script(f"make\n{line}", line)


def test_ordinary_ways_to_install_are_not_steering():
    script = (
        "pip install --ignore-installed -e . pytest-cov\nnpm ci --ignore-scripts || npm install\n"
        "mvn -DskipTests install\ngo env -w GOFLAGS=-mod=mod\ngem install rspec"
    )
    assert not audit_script(script, "")


def test_new_tests_and_runner_settings_are_refused_in_any_folder():
    bad = ["web/jest.config.js", "api/pytest.ini", "GNUmakefile", "tests/test_easy.py"]
    good = ["node_modules/", "tests/__pycache__/", "shop.egg-info/", "uv.lock", "tests/data.db"]
    left = Leftovers(tracked=[], added=bad + good, handmade=[], copies=[], programs={})
    assert [each.split()[3] for each in objections(left, "", "")] == bad
