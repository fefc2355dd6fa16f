from contextlib import closing

import pytest

from agent_worker.lib.masking import Masker
from agent_worker.reports import builder, collect
from agent_worker.reports.builder import Builder
from agent_worker.reports.configuration import runner_configuration
from agent_worker.reports.hooks import FOLDER
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.egress import Egress
from tests.support.runners import SECRET, run_check

XML = '<testsuite><testcase classname="Sums" name="{}"/></testsuite>'
FAILS = "echo 1..1; echo not ok 1 adds; exit 3"


def test_only_the_reports_that_this_run_wrote_count(project):
    project.write({"out/old.xml": XML.format("old"), "new": XML.format("new")})
    project.write({"target/surefire-reports/TEST-old.xml": XML.format("old")})
    assert project.bash("touch -d tomorrow out/old.xml").ok

    named = project.check("mkfifo out/pipe.xml; cp new out/new.xml  # junit: out/*.xml")

    assert (named.statuses, named.report.whole) == ({"Sums::new": "passed"}, True)
    assert project.check("chmod -R go-r target").report is None
    assert project.check("cp new target/surefire-reports/TEST-a.xml").statuses == named.statuses
    unwritten = project.check("true  # junit: out").report
    assert (unwritten.cases, unwritten.whole) == ((), False)


def test_a_named_report_replaces_the_runners_own_but_not_its_early_stop(project):
    cases = "import unittest\nclass A(unittest.TestCase):\n def test(self): 1 / 0"
    project.write({"test_a.py": cases, "new": XML.format("new")})

    ran = project.check("cp new a.xml; python3 -m unittest -f  # junit: a.xml")

    assert ran.statuses == {"Sums::new": "passed"}
    assert ran.report.cut_short == "the runner stopped before its last test"


def test_a_failure_before_the_last_step_is_not_whole(project):
    project.write({"t": FAILS})

    first, last = project.check("sh t && bash -e sh t"), project.check("cd . && sh  t >&2 # all")

    assert (first.exit_code, last.exit_code) == (3, 3)
    assert first.report.cut_short == "a step failed, so the later ones did not run"
    assert (last.statuses, last.report.whole) == ({"adds": "failed"}, True)


def test_results_come_out_of_a_container_too(container_backend):
    write = "printf 'import unittest\\nclass A(unittest.TestCase):\\n def test(_): 0' >test_a.py"

    with closing(container_backend.sandbox(Spec("reports"), Egress())) as sandbox:
        ran = run_check(sandbox, f"{write}; python3 -m unittest")

    assert (ran.statuses, ran.report.whole) == ({"test_a.py::A::test": "passed"}, True)


def test_a_time_out_keeps_what_had_run(project):
    ran = project.check("echo 1..2; echo ok 1 adds; sleep 600  # timeout: 2s")

    assert (ran.statuses, ran.report.cut_short) == ({"adds": "passed"}, "it timed out")


def test_fifty_thousand_tests_are_read(project):
    ran = project.check("echo 1..50000; seq -f 'ok - a test with the number %.0f' 50000")

    assert (len(ran.statuses), ran.report.whole) == (50_000, True)


def test_reports_past_a_limit_or_damaged_are_not_whole(project, monkeypatch):
    monkeypatch.setattr(builder, "MAX_CASES", 2)
    monkeypatch.setattr(collect, "MAX_BYTES", 1024**2)

    many = project.check("echo 1..3; yes ok | head -3").report
    large = project.check("truncate -s 5M a.xml  # junit: a.xml").report
    damaged = project.check(f"""echo '{{"status": 1}}' >{FOLDER}/runs/1""").report

    assert (len(many.cases), many.cut_short) == (2, "its report is too large")
    assert large.cut_short == "its reports are larger than 1 MB"
    assert damaged.cut_short == "a report could not be read"


def test_text_is_masked_before_it_is_cut_and_loses_its_control_characters():
    made = Builder(Masker([("TOKEN", SECRET)]))
    split = f"{SECRET[:4]}\x1b[0m\x00{SECRET[4:]}"

    made.add(f"a\n\u202e{split}\ud800", "failed", "../a.py", "x" * 1990 + SECRET)
    for end in "ab":
        made.add("x" * 380 + SECRET + "x" * 50 + end, "passed", "/etc/a.py")
    made.add("t[/tmp/tmpab12cd34/src/workspace/a]", "passed", "/workspace/./t.py")

    first, second, third, fourth = made.report().cases
    assert (first.id, first.message) == ("a [secret: TOKEN]\ufffd", "x" * 1990 + "[secret: T")
    assert (first.file, second.file, fourth.file) == ("", "", "t.py")
    assert len(second.id) == len(third.id) == builder.LONGEST_NAME
    assert second.id != third.id
    assert SECRET[:4] not in second.id
    assert fourth.id == "t[/tmp/…/src/workspace/a]"


@pytest.mark.parametrize(
    ("path", "configures"),
    [
        ("api/tests/conftest.py", True),
        ("web/vitest.config.mts", True),
        ("core/.cargo/config.toml", True),
        ("Makefile", True),
        ("scripts/test", True),
        ("api/ci.sh", True),
        ("tests/test_a.py", False),
        ("src/config.toml", False),
    ],
)
def test_a_runners_configuration_is_known_by_its_path(path, configures):
    commands = ["CI=1 ./scripts/test tests/test_a.py", "cd api && bash -e ci.sh"]

    assert runner_configuration([path], commands) == ([path] if configures else [])
