import pytest

from agent_worker.sandbox.toolchains import Toolchain
from tests.support import missing
from tests.support.gitea import CACHE
from tests.support.runners import Project

SUMS = """
    describe("sum", () => {
      it("adds", () => {});
      it("adds", () => { throw new TypeError("no"); });
      it.skip("later", () => {});
    });
"""


@pytest.fixture
def installed(tmp_path):
    packages = CACHE / "node-runners/node_modules"
    if not packages.is_dir():
        missing("Jest and Vitest, which scripts/setup --dev installs")
    inside = packages.resolve()
    with Project(tmp_path / "box", Toolchain("runners", [inside], [inside / ".bin"])) as box:
        assert box.bash(f"mkdir node_modules; ln -s {inside}/* node_modules").ok
        yield box


def assert_sums(ran, file):
    assert ran.exit_code == 1
    assert {name: status for name, status in ran.statuses.items() if "::sum" in name} == {
        f"{file}::sum > adds": "passed",
        f"{file}::sum > adds (2)": "failed",
        f"{file}::sum > later": "skipped",
    }
    failed = ran.case(f"{file}::sum > adds (2)")
    assert (failed.file, failed.message) == (file, "TypeError: no")


def test_jest_reports_each_test_and_keeps_the_projects_reporters(installed):
    installed.write(
        {
            "web/package.json": '{"jest": {"transform": {}, "reporters": ["./own.js"]}}',
            "web/own.js": "module.exports = class { onRunComplete() { console.log('own') } }",
            "web/a.test.js": SUMS,
            "web/b.test.js": "require('./nothing')",
        }
    )

    ran = installed.check("cd web && jest -i")

    assert_sums(ran, "web/a.test.js")
    assert (ran.output, ran.report.cut_short) == ("own\n", "")
    assert "Cannot find module" in ran.report.load_error_of("web/b.test.js::any").message
    assert installed.check("cd web && jest -i --bail").report.cut_short


def test_vitest_reports_each_test(installed):
    installed.write({"a.test.mjs": SUMS, "b.test.mjs": "import './nothing'"})

    ran = installed.check("vitest run --globals --no-isolate --no-file-parallelism")

    assert_sums(ran, "a.test.mjs")
    assert not ran.report.cut_short
    assert ran.report.load_error_of("b.test.mjs::any").file == "b.test.mjs"


def test_nodes_runner_reports_each_test_behind_npm(project):
    nested = """
        it("runs node", () => require("child_process").spawnSync("node", ["inner.js"]));
    """
    given = "const { describe, it } = require('node:test');"
    project.write(
        {
            "package.json": '{"scripts": {"test": "node --test --test-reporter=dot *.test.js"}}',
            "a.test.js": given + SUMS + nested,
            "b.test.js": "require('./nothing')",
            "inner.js": given + SUMS,
            "exits.js": given + "it('a', () => {}); it('b', () => process.exit(0))",
        }
    )

    ran = project.check("npm test")

    assert_sums(ran, "a.test.js")
    assert (len(ran.statuses), ran.report.cut_short) == (4, "")
    assert "Cannot find module" in ran.report.load_error_of("b.test.js::any").message
    assert project.check("node --test exits.js").report.cut_short
