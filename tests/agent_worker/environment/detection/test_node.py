import json
import re

import pytest

from agent_worker.environment.detection import detect

CI, SETUP_JOB = ".github/workflows/ci.yml", "copilot-setup-steps"
SETUP = f".github/workflows/{SETUP_JOB}.yml"


def manifest(test="mocha", **more):
    return json.dumps({"scripts": {"test": test}} | more)


@pytest.mark.parametrize(
    ("files", "tools", "install"),
    [
        ({}, {}, "npm install --no-save "),
        ({"package-lock.json": ""}, {}, "npm ci "),
        ({"bun.lock": ""}, {"bun": ""}, "bun install --no-save"),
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


def package(name="a", main="", **scripts):
    return {"name": name, "main": main, "scripts": {"test": "node --test"} | scripts}


def run_in_ci(*lines, job="test"):
    return json.dumps({"jobs": {job: {"steps": [{"run": line} for line in lines]}}})


@pytest.mark.parametrize(
    ("written", "others", "first"),
    [
        (package(build="tsc", prepare="husky && npm run build"), {}, "build"),
        (package(postinstall="tsc -p ."), {}, "postinstall"),
        (package(main="dist/index.js", prepare="node gen.js"), {}, "prepare"),
        (package(main="dist/index.js", build="tsc"), {}, "build"),
        (package(build="tsc") | {"exports": {".": {"import": "./dist/a.js"}}}, {}, "build"),
        (package(build="tsc"), {SETUP: run_in_ci("npm run build", job=SETUP_JOB)}, "build"),
        (package(main="dist/index.js", build="tsc"), {CI: run_in_ci("npm test")}, ""),
        (package(main="dist/index.js", build="tsc", pretest="npm run build"), {}, ""),
        (package(main="./index", build="tsc", prepare="husky"), {"index.js": ""}, ""),
    ],
)
def test_a_check_builds_what_its_tests_would_find_stale_or_absent(written, others, first):
    checks = detect({"package.json": json.dumps(written)} | others).checks
    assert re.findall(r"npm run (\S+)", checks) == [*first.split(), "test"]


def test_a_member_is_tested_after_the_members_that_it_needs_are_built():
    written = {
        "": {"workspaces": ["*"]},
        "app/": package("app") | {"dependencies": {"ui": "*"}},
        "ui/": package("ui", "out.js", build="tsc", test="") | {"dependencies": {"core": "*"}},
        "core/": package("core", prepare="tsc", test="") | {"devDependencies": {"ui": "*"}},
        "other/": package("other", "out.js", build="tsc", test=""),
    }
    found = detect({f"{folder}package.json": json.dumps(each) for folder, each in written.items()})
    assert found.checks.replace("CI=true npm run ", "") == (
        "(cd core && prepare) && (cd ui && build) && cd app && test"
    )


def test_unit_tests_are_run_where_the_script_of_ci_needs_a_browser():
    scripts = {"test:all": 'vitest --project="browser"', "test:unit": "vitest --project unit"}
    files = {"package.json": json.dumps(package(**scripts)), CI: run_in_ci("npm run test:all")}
    assert detect(files).checks == "CI=true npm run test:unit"
