"""The readers of JUnit XML, TAP and the output of Cargo, Maven and Gradle."""

from textwrap import dedent

import pytest

from agent_worker.lib.masking import Masker
from agent_worker.reports.builder import Builder
from agent_worker.reports.cargo import read_cargo
from agent_worker.reports.junit import read_junit
from agent_worker.reports.jvm import read_jvm
from agent_worker.reports.sources import Sources
from agent_worker.reports.tap import read_tap

JAVA = "core/src/test/java/ex/SumTest.java"
SOURCES = Sources([JAVA, "web/src/test/java/ex/SumTest.java", "calc/tests/my-api.rs"])
SUREFIRE = b"""<testsuite name="ex.SumTest">
    <testcase classname="ex.SumTest" name="adds" time="0.1"><flakyFailure message="x"/></testcase>
    <testcase classname="ex.SumTest$Big" name="adds"><error type="Oops" message="no"/></testcase>
    <testcase classname="ex.SumTest" name="later"><skipped/></testcase>
</testsuite>"""
CARGO = """\
     Running unittests src/lib.rs (target/debug/deps/calc-0123456789abcdef)

running 3 tests
test tests::adds ... printed by the test
FAILED
test tests::later ... ignored, slow
test tests::panics - should panic ... ok

failures:

---- tests::adds stdout ----
test inner ... ok
left: 1

failures:
    tests::adds

test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s

error: test failed, to rerun pass `--lib`
"""
CARGO_WENT_ON = """\
     Running tests/my-api.rs (target/debug/deps/my_api-0123456789abcdef)
test adds ... ok
test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s
   Doc-tests calc
test src/lib.rs - add (line 12) ... ignored
test src/lib.rs - add (line 3) ... ok
test result: ok. 1 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s
error: 1 target failed:
"""


def read(reader, *given, **more):
    builder = Builder(Masker())
    reader(*given, builder, **more)
    return builder.report()


def statuses(report):
    return {case.id: case.status for case in report.cases}


def test_maven_and_gradle_reports_are_told_apart_by_module():
    unready = b"<testsuite><testcase classname='ex.A' name=''><error/></testcase></testsuite>"
    files = [
        ("core/target/surefire-reports/TEST-a.xml", SUREFIRE),
        ("web/build/test-results/test/TEST-a.xml", unready),
    ]

    report = read(read_jvm, files, "mvn test", "", sources=SOURCES)

    assert statuses(report) == {
        "core/ex.SumTest::adds": "passed",
        "core/ex.SumTest$Big::adds": "failed",
        "core/ex.SumTest::later": "skipped",
    }
    assert {case.file for case in report.cases} == {JAVA}
    assert report.cases[1].message == "Oops: no"
    assert report.load_error_of("web/ex.A::adds")
    assert not report.cut_short


@pytest.mark.parametrize(
    ("command", "output", "whole"),
    [
        ("mvn test", "[INFO] web ............ SKIPPED", False),
        ("mvn test", "[ERROR] The forked VM terminated without properly saying goodbye", False),
        ("gradle test", "> Task :web:test UP-TO-DATE", False),
        ("gradle test", "> Task :core:test FAILED", False),
        ("gradle test --continue", "> Task :core:test FAILED", True),
        ("gradle test", "> Task :test FAILED", True),
    ],
)
def test_a_build_that_left_tests_out_is_not_whole(command, output, whole):
    files = [("target/surefire-reports/TEST-a.xml", SUREFIRE)]

    assert read(read_jvm, files, command, output, sources=SOURCES).whole == whole


@pytest.mark.parametrize(
    "output",
    [
        f"[INFO] BUILD FAILURE\n[ERROR] /workspace/{JAVA}:[1,45] cannot find symbol",
        f"/workspace/{JAVA}:1: error: cannot find symbol\nBUILD FAILED in 3s",
    ],
)
def test_a_class_that_does_not_compile_accounts_for_its_own_tests(output):
    report = read(read_jvm, [], "", output, sources=SOURCES)

    assert report.load_error_of("core/ex.SumTest::adds").file == JAVA
    assert not report.load_error_of("core/ex.OtherTest::adds")
    assert report.cut_short


def test_junit_xml_is_read_despite_bytes_that_xml_forbids():
    data = b"""
        <?xml version="1.0" encoding="UTF-8"?><testsuites><testcase name="top"/>
        <testsuite name="a" file="/workspace/a.rb"><testsuite name="b">
        <testcase name="c"><failure>\x1b[31mred\x00 \xff</failure></testcase>
        </testsuite></testsuite></testsuites>"""

    report = read(read_junit, data, sources=SOURCES)

    assert statuses(report) == {"::top": "passed", "a > b::c": "failed"}
    assert (report.cases[1].file, report.cases[1].message) == ("a.rb", "red \ufffd")


@pytest.mark.parametrize(
    "data",
    [
        b'<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><testsuite name="&b;"/>',
        b'<!DOCTYPE a [<!ENTITY a SYSTEM "own.txt">]><testsuite>&a;</testsuite>',
        f'<testsuite xmlns:a="{"a" * 1000}"><a:b/></testsuite>'.encode("utf-16"),
        b"<testsuite>" * 5000 + b"</testsuite>" * 5000,
        b"<testsuite>" + b"<a/>" * 1_000_001 + b"</testsuite>",
        b'<?xml version="1.0" encoding="nothing"?><testsuite/>',
        b"<testsuite><testcase name='a'/>",
        b"<coverage/>",
        b"",
    ],
    ids=range(9),
)
def test_xml_that_is_a_bomb_or_no_report_is_refused(data):
    report = read(read_junit, data, sources=SOURCES)

    assert (report.cases, report.cut_short) == ((), "a report could not be read")


def test_cargo_names_each_test_by_its_target():
    report = read(read_cargo, "cargo test", CARGO + CARGO_WENT_ON, sources=SOURCES)

    assert statuses(report) == {
        "calc (src/lib.rs)::tests::adds": "failed",
        "calc (src/lib.rs)::tests::later": "skipped",
        "calc (src/lib.rs)::tests::panics": "passed",
        "my_api (tests/my-api.rs)::adds": "passed",
        "calc (doc)::src/lib.rs - add": "passed",
        "calc (doc)::src/lib.rs - add (2)": "skipped",
    }
    assert report.cases[0].message.endswith("left: 1")
    assert report.cases[3].file == "calc/tests/my-api.rs"
    assert report.whole


def test_cargo_is_not_whole_if_it_stops_crashes_or_does_not_compile():
    error = 'error[E0425]: no `sub`\nerror: could not compile `calc` (test "my-api") due to 1 error'
    stopped, crashed, unbuilt = (
        read(read_cargo, "cargo test", output, sources=SOURCES)
        for output in (CARGO, CARGO.partition("failures:")[0], error)
    )

    assert not any(each.whole for each in (stopped, crashed, unbuilt))
    assert statuses(crashed) == {"calc (src/lib.rs)::tests::panics": "passed"}
    assert unbuilt.load_error_of("my_api (tests/my-api.rs)::subs").message.endswith("no `sub`")
    assert not unbuilt.load_error_of("calc (src/lib.rs)::tests::adds")


def test_tap_names_tests_without_their_numbers_or_times():
    output = dedent("""\
        TAP version 14
        # Subtest: sums
            ok 1 - Array#skip adds
            not ok 2 - carries
              ---
              output: |
                ok 9 - quoted
              ...
            1..2
        not ok 1 - sums # time=3ms
        ok  \tsome/package\t0.1s
        ok 2 later # SKIP no disk
        not ok 3 some day # TODO
        ok 4 quick in 12ms
        1..4
    """)

    report = read(read_tap, output)

    assert statuses(report) == {
        "sums > Array#skip adds": "passed",
        "sums > carries": "failed",
        "sums": "failed",
        "later": "skipped",
        "some day": "skipped",
        "quick": "passed",
    }
    assert "quoted" in report.cases[1].message
    assert report.whole


def test_tapes_assertions_are_named_after_their_test():
    report = read(read_tap, "TAP version 13\n# sums\nok 1 equal\n# signs\nok 2 equal\n1..2")

    assert list(statuses(report)) == ["sums > equal", "signs > equal"]


@pytest.mark.parametrize("output", ["1..2\nok 1", "TAP version 13\nok 1", "1..1\nok\nBail out!"])
def test_tap_that_misses_its_plan_is_not_whole(output):
    assert read(read_tap, output).cut_short


def test_output_that_only_says_ok_is_not_tap():
    assert read(read_tap, "ok 1 file copied\n") is None
