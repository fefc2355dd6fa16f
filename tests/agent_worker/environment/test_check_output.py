import pytest

from agent_worker.environment.check_output import classify, has_new_failures, is_outage

DEPENDENCY, PROGRAM, NO_TESTS = (
    "a dependency is missing",
    "a program is missing",
    "it found no tests",
)
SERVICE = "a service that the tests need is not running"
UNLOADED = "the tests could not be loaded"
PYTEST_COLLECTION = """\
____________ ERROR collecting tests/test_a.py ____________
E   {}
!!!!!!!! Interrupted: 1 error during collection !!!!!!!!
=========== 1 error in 0.05s ==========="""
UNITTEST = "ModuleNotFoundError: No module named 'x'\n-----\nRan {} in 0.001s\n\nFAILED (errors=1)"
JEST = """\
  ● Test suite failed to run
    {}
Test Suites: 1 failed, 1 total
Tests:       0 total"""
GO_EMPTY = "?   \texample.test/a\t[no test files]\n"
CARGO_EMPTY = "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored\n"


@pytest.mark.parametrize(
    "output",
    [
        "",
        "\x1b[32m12 passed\x1b[0m, 1 skipped in 0.2s",
        "Ran 2 tests in 0.001s\n\nOK",
        f"{GO_EMPTY}ok  \texample.test/b\t0.002s",
        f"test result: ok. 3 passed; 0 failed\n{CARGO_EMPTY}",
        "[INFO] No tests to run.\n[INFO] Tests run: 4, Failures: 0, Errors: 0, Skipped: 0",
        "> Task :a:test NO-SOURCE\n> Task :b:test\nBUILD SUCCESSFUL in 3s",
        "redis: connection refused, skipping\n3 passed in 0.1s",
    ],
)
def test_a_check_that_exits_with_zero_has_passed(output):
    assert classify(output, 0) == ("passed", "")


@pytest.mark.parametrize(
    "output",
    [
        "Ran 0 tests in 0.000s\n\nOK",
        "============ 3 skipped in 0.01s ============",
        "  0 passing (1ms)",
        "No tests found, exiting with code 0",
        "# tests 0\n# pass 0\n# fail 0",
        GO_EMPTY,
        "ok  \texample.test/b\t0.002s [no tests to run]",
        CARGO_EMPTY,
        "[INFO] No tests to run.\n[INFO] BUILD SUCCESS",
        "> Task :test NO-SOURCE\nBUILD SUCCESSFUL in 3s",
        "0 examples, 0 failures",
        "0 runs, 0 assertions, 0 failures, 0 errors, 0 skips",
    ],
)
def test_a_run_of_no_tests_is_not_a_pass(output):
    assert classify(output, 0) == ("not_started", NO_TESTS)


@pytest.mark.parametrize(
    "output",
    [
        "FAILED tests/test_a.py::test_b - assert 1 == 2\n1 failed in 0.1s",
        "E  ModuleNotFoundError: No module named 'extra'\n1 failed, 40 passed in 2s",
        "ConnectionRefusedError: 127.0.0.1:1\n1 failed, 40 passed in 2s",
        "F.  [100%]\nE  ImportError: extra\nFAILED test_a.py::test_a - ImportError: extra",
        UNITTEST.format("9 tests"),
        "Test Suites: 1 failed, 1 total\nTests:       1 failed, 1 total",
        " Test Files  1 failed (1)\n      Tests  1 failed (1)",
        "  0 passing (4ms)\n  1 failing",
        "  Total:     630\n  Passed:    628\n  Skipped:   0",
        "not ok 1 - adds\n# tests 1\n# pass 0\n# fail 1",
        "--- FAIL: TestAdd (0.00s)\nFAIL\texample.test/a\t0.002s",
        "test result: FAILED. 0 passed; 1 failed; 0 ignored",
        "[ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 0",
        "3 tests completed, 1 failed",
        "3 examples, 1 failure",
        "3 runs, 3 assertions, 1 failures, 0 errors, 0 skips",
        "✖ 2 problems (2 errors, 0 warnings)",
    ],
)
def test_tests_that_ran_and_failed_are_the_repositorys(output):
    assert classify(output, 1) == ("failed", "")


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("/usr/bin/python3: No module named pytest", DEPENDENCY),
        (PYTEST_COLLECTION.format("ModuleNotFoundError: No module named 'x'"), DEPENDENCY),
        (PYTEST_COLLECTION.format("SyntaxError: invalid syntax"), UNLOADED),
        ("pytest: error: unrecognized arguments: --cov=a", DEPENDENCY),
        ("collected 0 items\n\n===== no tests ran in 0.01s =====", NO_TESTS),
        (UNITTEST.format("1 test"), DEPENDENCY),
        ("ImportError: Failed to import test module: a\n" + UNITTEST.format("9 tests"), DEPENDENCY),
        (
            "Error 111 connecting to localhost:6379. Connection refused.\n9 failed, 2 passed",
            SERVICE,
        ),
        ('connection to server at "localhost", port 5432 failed: Connection refused', SERVICE),
        ("Error: connect ECONNREFUSED 127.0.0.1:3306\n  1 failing", SERVICE),
        ("sh: 1: jest: not found", PROGRAM),
        ("bash: line 1: cd: backend: No such file or directory", "its folder is missing"),
        ("make: cargo: No such file or directory\nmake: *** [Makefile:2: test] Error 127", PROGRAM),
        ('npm error Missing script: "test"', PROGRAM),
        ("Error: no test specified", NO_TESTS),
        (JEST.format("Cannot find module 'left-pad' from 'a.test.js'"), DEPENDENCY),
        (JEST.format("Jest encountered an unexpected token"), UNLOADED),
        (" Failed Suites 1 \n Test Files  1 failed (1)\n      Tests  no tests", UNLOADED),
        ("# Error: Cannot find module 'x'\nnot ok 1 - a.test.js\n# pass 0\n# fail 1", DEPENDENCY),
        ("a.go:3:8: no required module provides package x\nFAIL\ta [setup failed]", DEPENDENCY),
        ("./a.go:3:1: syntax error\nFAIL\texample.test/a [build failed]", UNLOADED),
        ("error: no matching package named `serde` found", DEPENDENCY),
        ("[ERROR] Cannot access central in offline mode and the artifact has not been", DEPENDENCY),
        ("> Could not resolve all files for configuration ':testCompileClasspath'.", DEPENDENCY),
        (
            "cannot load such file -- x\n1 error occurred outside of examples",
            DEPENDENCY,
        ),
    ],
)
def test_tests_that_cannot_start_are_the_setups(output, reason):
    assert classify(output, 1) == ("not_started", reason)


def test_what_shows_neither_is_not_taken_for_a_run_of_tests():
    assert classify("Segmentation fault", 139).verdict == "unclear"
    assert classify("tests/test_a.py ....", None, timed_out=True).verdict == "slow"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("ResponseError('too many 503 error responses')", True),
        ("npm error code E502", True),
        ("npm error code ECONNRESET", True),
        ("curl: (22) The requested URL returned error: 503", True),
        ("Tunnel connection failed: 403 packages.test:443 does not answer", True),
        ("[An instance admin can list packages.test:443 in TREADLE_PRIVATE_HOSTS.]", True),
        ("ERROR: No matching distribution found for nothing==5.0.3", False),
        ("Downloading a-1.0.whl (503 kB)\nerror: command 'gcc' failed", False),
        ('File "setup.py", line 502, in <module>', False),
    ],
)
def test_a_servers_failure_is_told_from_the_scripts(output, expected):
    assert is_outage(output) is expected


@pytest.mark.parametrize(
    "line",
    [
        "FAILED tests/test_a.py::test_{} - assert 1 == 2",
        "FAIL: test_{} (test_a.ATest)",
        "--- FAIL: Test{} (0.00s)",
        "test tests::{} ... FAILED",
        "  ● sums \u203a {}",
        "not ok 3 - {}",
        "    1) {}",
        "[ERROR]   ATest.{}:12 expected: <1> but was: <2>",
        "ATest > {}() FAILED",
        "rspec ./spec/a_spec.rb:3 # A {}",
        "ATest#test_{} [test/a_test.rb:5]:",
    ],
)
def test_a_failure_is_new_if_the_base_does_not_name_it(line):
    add, mul = line.format("add"), line.format("mul")
    assert has_new_failures(mul, add)
    assert not has_new_failures(add, f"{add}\n{mul}")


def test_without_names_more_failures_are_new():
    assert has_new_failures("3 passing\n2 failing", "4 passing\n1 failing")
    assert not has_new_failures("5 passing (9ms)\n1 failing", "4 passing (8ms)\n1 failing")
