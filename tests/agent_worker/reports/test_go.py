"""Compiling Go's test library takes half a minute, so a script plays `go`."""

import json

GO = """#!/bin/sh
case "$*" in
    "list -m"*) echo "ex.com/m /workspace/api" ;;
    "test -json"*) cat /workspace/events; exit 1 ;;
    *) echo "go $*" ;;
esac
"""


def event(package, action, test=None, **more):
    named = {"Test": test} if test else {}
    return json.dumps({"Action": action, "Package": f"ex.com/m/{package}", **named, **more})


def said(package, text, test=None):
    return event(package, "output", test, Output=f"{text}\n")


def install(project, *events):
    project.write({"go": GO, "events": "\n".join([*events, ""])})
    project.write({"api/a/a_test.go": "package a\nfunc TestSum(t *testing.T) {}"})
    assert project.bash("install -D go ~/.local/bin/go").ok


def test_go_reports_each_test_and_prints_only_the_failures(project):
    install(
        project,
        json.dumps({"Action": "build-output", "ImportPath": "c", "Output": "undefined: Sub\n"}),
        event("a", "run", "TestSum"),
        said("a", "=== RUN   TestSum", "TestSum"),
        event("b", "run", "TestSum"),
        said("b", "    b_test.go:3: chatter", "TestSum"),
        event("b", "pass", "TestSum"),
        event("a", "run", "TestSum/big"),
        said("a", "    a_test.go:4: want 2", "TestSum/big"),
        said("a", "--- FAIL: TestSum/big (0.00s)", "TestSum/big"),
        event("a", "fail", "TestSum/big"),
        said("a", "--- FAIL: TestSum (0.00s)", "TestSum"),
        event("a", "fail", "TestSum"),
        said("a", "FAIL"),
        event("a", "fail"),
        said("b", "PASS"),
        said("b", "ok  \tex.com/m/b\t0.01s"),
        event("b", "pass"),
        event("c", "fail", FailedBuild="c"),
        "FAIL\tex.com/m/d [build failed]",
    )

    ran = project.check("cd api && go test ./...")

    assert ran.statuses == {
        "ex.com/m/a::TestSum": "failed",
        "ex.com/m/a::TestSum/big": "failed",
        "ex.com/m/b::TestSum": "passed",
    }
    failed = ran.case("ex.com/m/a::TestSum/big")
    assert (failed.file, failed.message) == ("api/a/a_test.go", "a_test.go:4: want 2")
    assert ran.report.load_error_of("ex.com/m/c::TestSub").message == "undefined: Sub"
    assert ran.report.load_error_of("ex.com/m/d::TestSub")
    assert not ran.report.load_error_of("ex.com/m/c/inner::TestSub")
    assert (ran.exit_code, ran.report.cut_short) == (1, "")
    assert ran.output.splitlines() == [
        "undefined: Sub",
        "--- FAIL: TestSum (0.00s)",
        "    --- FAIL: TestSum/big (0.00s)",
        "        a_test.go:4: want 2",
        "FAIL",
        "ok  \tex.com/m/b\t0.01s",
        "FAIL\tex.com/m/d [build failed]",
    ]


def test_a_compiler_error_in_a_test_file_names_that_file(project):
    built = {"Action": "build-output", "ImportPath": "a", "Output": "a/a_test.go:2:9: undefined\n"}
    install(project, json.dumps(built), event("a", "fail", FailedBuild="a"))

    error = project.check("go test").report.load_error_of("ex.com/m/a::TestOther")

    assert error.file == "api/a/a_test.go"


def test_a_test_that_ends_its_package_fails_and_other_commands_pass_through(project):
    install(project, event("a", "run", "TestSum"), said("a", "exit status 1"), event("a", "fail"))

    crashed, others = project.check("go test"), project.check("go vet test; go test -c")

    assert crashed.statuses == {"ex.com/m/a::TestSum": "failed"}
    assert crashed.report.cut_short
    assert (others.output, others.report) == ("go vet test\ngo test -c\n", None)
