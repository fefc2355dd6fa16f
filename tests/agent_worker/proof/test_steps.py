import json

import pytest

from agent_worker.proof.steps import ends_with_its_tests, may_run_tests

SCRIPTS = {"test": "npm run unit && tsc", "unit": "eslint . && jest", "e2e": "vitest run"}
FILES = {
    "web/package.json": json.dumps({"scripts": SCRIPTS | {"poste2e": "eslint ."}}),
    "package.json": "[]",
    "Makefile": "test: lint # Run them\n\t@pip install pytest\n\tpytest \\\n\t  -q\n\trm -f out\n"
    "lint:\n\truff check\ncheck: test lint\nloop: loop loop\n",
    "bin/ci": "#!/bin/sh\npytest || code=1\ntest ! -e bad || code=1\nexit $code\n",
    "run.sh": 'cd "$(dirname "$0")"\necho "It\'s pytest\'s turn"\npytest || code=1\nexit $code\n',
}


@pytest.mark.parametrize(
    ("command", "ends"),
    [
        ("cd web && npm run unit", True),
        ("cd web && CI=1 npm --silent test", False),
        ("cd web; yarn e2e", False),
        ("npm test", True),
        ("make test", True),
        ("make check", False),
        ("make test lint", False),
        ("make loop", True),
        ("bin/ci", False),
        ("bash -e run.sh", True),
    ],
)
def test_a_step_after_the_tests_is_found_inside_a_script(command, ends):
    assert ends_with_its_tests(command, lambda path: FILES.get(path, "")) == ends


def test_a_plain_command_is_not_taken_for_a_test_runner():
    commands = ["npm test", "test ! -e tests/a", "echo $'it\\'s'"]
    assert list(map(may_run_tests, commands)) == [True, False, False]
