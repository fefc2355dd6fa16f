import json
import re

import pytest

from agent_worker.environment.detection import detect


def manifest(test="mocha", **more):
    return json.dumps({"scripts": {"test": test}} | more)


@pytest.mark.parametrize(
    ("files", "tools", "install"),
    [
        ({}, {}, "npm install --no-save "),
        ({"package-lock.json": ""}, {}, "npm ci "),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, {"pnpm": "8"}, "pnpm install --frozen"),
        ({"yarn.lock": "# yarn lockfile v1"}, {"yarn": "1"}, "yarn install --pure-lockfile"),
        ({"yarn.lock": "__metadata:\n  version: 6\n"}, {"yarn": "3"}, "yarn install --immutable"),
        (
            {"package.json": manifest(packageManager="pnpm@9.1.0+sha256.ab"), "yarn.lock": ""},
            {"pnpm": "9.1.0"},
            "pnpm install --no-lockfile",
        ),
    ],
)
def test_the_projects_own_package_manager_installs_it(files, tools, install):
    found = detect({"package.json": manifest()} | files)
    assert found.runtimes == {"node": ""} | tools
    assert found.setup_script.startswith(install)
    assert found.checks == f"CI=true {next(iter(tools), 'npm')} run test"


def test_a_workspace_is_installed_once_and_each_member_is_tested():
    root = json.dumps({"workspaces": ["packages/*", "!packages/own"]})
    found = detect(
        {"package.json": root}
        | {f"packages/{name}/package.json": manifest() for name in ("a", "own")}
        | {"packages/site/package.json": manifest("playwright test")}
    )
    assert found.checks.split("\n") == [
        "cd packages/a && CI=true npm run test",
        "cd packages/own && CI=true npm run test",
    ]
    assert re.findall(r"cd (\S+)", found.setup_script) == ["packages/own"]


def test_the_placeholder_of_npm_init_is_no_test():
    found = detect({"package.json": manifest('echo "Error: no test specified" && exit 1')})
    assert (found.checks, found.missing) == ("", ["No tests were found."])
    assert found.setup_script.startswith("npm install")


def test_a_build_that_ci_runs_before_the_tests_is_part_of_the_check():
    scripts = {"build": "tsc", "test:ci": "node --test dist", "test:e2e": "x"}
    steps = "[{run: npm run build}, {run: 'npm run test:e2e'}, {run: 'npm run test:ci'}]"
    files = {"package.json": json.dumps({"scripts": scripts})}
    found = detect(files | {".github/workflows/ci.yml": f"jobs: {{all: {{steps: {steps}}}}}"})
    assert found.checks == "CI=true npm run build && CI=true npm run test:ci"


def test_a_script_that_starts_many_others_gives_way_to_the_unit_tests():
    scripts = {"test": "run-s test:*", "test:links": "check-links", "test:unit": "uvu"}
    found = detect({"package.json": json.dumps({"scripts": scripts})})
    assert found.checks == "CI=true npm run test:unit"
