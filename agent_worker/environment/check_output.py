"""Reads from a check's output whether its tests ran.

Tests that run and fail are a fact about the repository. Tests that cannot start are a fault of the
setup. The patterns follow what the usual runners of Python, Node, Go, Rust, Java and Ruby print.
"""

import re
from typing import Literal, NamedTuple

from agent_worker.events import CallFinished, CallStarted

Verdict = Literal["passed", "failed", "slow", "not_started", "unclear", "blind"]
"""`slow` reached its time limit. `unclear` failed, with no sign of a test or of a known fault.

`blind` passed, but on what the setup built or copied, so it would miss a change to the sources.
"""
BLIND = "it still passes when the sources are broken, so it tests what the setup built"

LONGEST_LINE = 500
REMARK = "  # on the default branch"
"""Follows a check's command in the transcript when it runs to try a setup."""
BASE_REMARK = "  # on the base commit"
BASE_RERUN_REMARK = "  # on the base again, to find flaky tests"
NEW_TESTS_REMARK = "  # on the base, with the change's tests"
OLD_TESTS_REMARK = "  # on the change, with the base's tests"
RERUN_REMARK = "  # again, to find flaky tests"
_FOR_COMPARISON = (
    REMARK,
    BASE_REMARK,
    BASE_RERUN_REMARK,
    NEW_TESTS_REMARK,
    OLD_TESTS_REMARK,
    RERUN_REMARK,
)


class Finding(NamedTuple):
    verdict: Verdict
    reason: str = ""
    """Why the tests did not start. It never quotes the output, so a prompt may hold it."""


def _any(*patterns: str) -> str:
    """Joins the patterns. They are compiled on first use, since every command imports them."""
    return "|".join(f"(?:{each})" for each in patterns)


def _has(text: str, pattern: str) -> bool:
    return bool(re.search(pattern, text, re.MULTILINE))


_SOME = r"\b[1-9]\d*"
_PASSED = _any(
    rf"{_SOME} (passed|passing)\b",  # pytest, Jest, Vitest, Mocha, AVA, Cargo
    rf"{_SOME} tests? passed\b",
    rf"^[#\u2139] pass +{_SOME}",  # node --test, tape
    r"^ *ok \d+\b",  # TAP
    r"^ok\s+\S+\s+(\(cached\)|[\d.]+s)(?!.*\[no tests to run\])",  # Go
    r"^ *--- PASS: ",
    rf"^ +Passed: +{_SOME}$",  # uvu
    r"^(?=\S*\.)[.FEsxX]+ +\[ *\d+%\]$",  # pytest -qq, which prints no totals
)
_RAN = _any(
    _PASSED,
    rf"{_SOME} (failed|failing)\b(?!.*\btotal$)(?! \(\d+\)$)",
    rf"^ *Tests:? +{_SOME} failed",  # Jest and Vitest, which count files on another line
    rf"{_SOME} tests? failed\b",
    rf"^Ran {_SOME} tests? in ",  # unittest, Django
    rf"^[#\u2139] fail +{_SOME}",
    r"^ *(not ok \d+\b|--- FAIL: |FAILED \S+::)",
    rf"Tests run: {_SOME}",  # Maven
    rf"{_SOME} tests? completed",  # Gradle
    rf"^{_SOME} (examples?|runs|tests|specs?), ",  # RSpec, Minitest, test-unit, Jasmine
    rf"^Found {_SOME} errors?\b|{_SOME} problems? \(|{_SOME} offenses? detected",  # Linters
)
_NO_TESTS = _any(
    r"\bno tests ran\b|\bcollected 0 items\b|^Ran 0 tests\b",
    r"^=* ?\d+ (skipped|deselected)\b.* in \d",
    r"^No tests? (files )?found|\bNo test files found|\bno test specified|\b0 passing\b",
    r"^[#\u2139] tests 0$|^No specs found",
    r"\[no test files\]|\[no tests to run\]|\bmatched no packages|^running 0 tests",
    r"\bNo tests to run\b|\bTests run: 0\b|\bTests are skipped\b",
    r"^0 (examples|runs|tests), ",
)
_GRADLE_TEST = re.compile(r"^> Task \S*:test\b ?(.*)$", re.MULTILINE)
_NOT_LOADED = _any(
    r"\berrors? during collection\b|\bImportError while loading conftest|^_+ ERROR collecting ",
    r"\bFailed to import test module\b",
    r"\bTest suite failed to run\b|\bFailed Suites \d|\bException during run\b",
    r"\[(setup|build) failed\]",
    r"\berrors? occurred outside of examples\b",
)
_MISSING = _any(
    r"\bNo module named\b|\bModuleNotFoundError\b|\bImportError\b|\bPackageNotFoundError\b",
    r"\berror: unrecognized arguments\b|\bMissing required plugins\b|\bfixture '[^']+' not found",
    r"\bCannot find (module|package)\b|\bERR_MODULE_NOT_FOUND\b|\bFailed to (load url|resolve imp)",
    r"\bno required module provides\b|\bmissing go\.sum entry\b|\bmodule lookup disabled\b",
    r"^go: downloading |\bno matching package named\b|\bfailed to (download|get|load source for) ",
    r"\bCould not resolve (all )?(dependencies|files)\b|\bin offline mode\b|\bfor offline mode\b",
    r"\bcould not be resolved\b|\bcannot load such file\b|\bBundler::GemNotFound\b",
    r"\bCould not find gem\b|\bin locally installed gems\b",
)
_NO_PROGRAM = _any(
    r": (command )?not found$|\bcommand not found: |^make.*: No such file or directory$",
    r"\bMissing script: |\bNo rule to make target\b|\bJAVA_HOME is not (set|defined)",
    r"\brequires (go >=|rustc )|\b(invalid target release|release version \d+ not supported)",
)
_NO_FOLDER = _any(r"^bash: line \d+: cd: .*: No such file or directory$")
_REFUSED = r"(?i:connection refused|ECONNREFUSED|can't connect to|could not connect to)"
_SERVICE = r"(?i:\b(5432|3306|6379|27017|5672|11211|9200)\b|postgres|psycopg|mysql|redis|mongo)"
_NO_SERVICE = _any(
    rf"^(?=.*{_REFUSED}).*{_SERVICE}",
    r"\.s\.PGSQL\.\d+\" failed|\bCan't connect to local (MySQL )?server",
)
_OUTAGE = _any(
    r"(?i:\b(429|50[0234])\b.{0,40}(too many|server error|gateway|unavailable|error responses))",
    r"(?i:\b(HTTP|status|error|code|got|response)\b[ :a-z]{0,16}\(?E?(429|50[0234])\b)",
    r"\b(ETIMEDOUT|ECONNRESET|EAI_AGAIN|ReadTimeoutError|ConnectTimeoutError)\b",
    r"(?i:\b(connection|operation|read) timed out|connection reset by peer|i/o timeout)",
    r"\bdoes not (answer|resolve)\b|\bTREADLE_PRIVATE_HOSTS\b",  # Treadle's own proxy
)
_FAILED_TEST = _any(
    r"^(?:FAILED|ERROR) (\S+::\S+|\S+\.py)",  # pytest
    r"^(?:FAIL|ERROR): (\S+ \(\S+\))",  # unittest
    r"^ *--- FAIL: (\S+)|^FAIL\t(\S+)",  # Go
    r"^test (\S+) \.\.\. FAILED|^---- (\S+) stdout ----",  # Cargo
    r"^ *(?:●|✖|✘|\u00d7|FAIL |not ok \d+(?: -)?) +(.+?)(?: \(?[\d.]+ ?m?s\)?)?$",  # Node
    r"^ +\d+\) (.+)",  # Mocha
    r"^\[ERROR\] {2,}([\w.$]+)|^(\S+ > .+) FAILED$",  # Maven, Gradle
    r"^rspec \S+ # (.+)|^(\w[\w:]*#test_\w+)",  # RSpec, Minitest
)
_FAILURES = re.compile(r"(?i)\b(\d+) (?:failed|failing|failures?|errors?)\b|\bfailures[:=] ?(\d+)")


def classify(output: str, exit_code: int | None, *, timed_out: bool = False) -> Finding:
    text = _plain(output)
    ran = _has(text, _RAN)
    if exit_code == 0 and not timed_out:
        if not ran and _found_no_tests(text):
            return Finding("not_started", "it found no tests")
        return Finding("passed")
    if _has(text, _NO_SERVICE):
        return Finding("not_started", "a service that the tests need is not running")
    if timed_out:
        return Finding("slow")
    not_loaded = _has(text, _NOT_LOADED)
    # A runner can count a file that it could not load as a failed test.
    if _has(text, _MISSING) and (not_loaded or (not _has(text, _PASSED) and _all_lack(text, ran))):
        return Finding("not_started", "a dependency is missing")
    return Finding("failed") if ran else _why_none_ran(text, exit_code, not_loaded=not_loaded)


def _why_none_ran(text: str, exit_code: int | None, *, not_loaded: bool) -> Finding:
    if exit_code in (126, 127) or _has(text, _NO_PROGRAM):
        return Finding("not_started", "a program is missing")
    if _has(text, _NO_FOLDER):
        return Finding("not_started", "its folder is missing")
    if not_loaded:
        return Finding("not_started", "the tests could not be loaded")
    if _found_no_tests(text):
        return Finding("not_started", "it found no tests")
    return Finding("unclear", "it failed with no sign that a test ran")


def is_for_comparison(call: CallStarted | CallFinished) -> bool:
    """Says whether a check ran only to be compared with, so that its failure is no news."""
    return call.tool == "check" and call.title.endswith(_FOR_COMPARISON)


def any_passed(output: str) -> bool:
    return _has(_plain(output), _PASSED)


def is_outage(output: str) -> bool:
    """Says whether a failed setup's output blames the way to a server, which no script can fix."""
    return _has(_plain(output), _OUTAGE)


def has_new_failures(output: str, base_output: str) -> bool:
    """Says whether a failed run names or counts a failure that the base's failed run does not."""
    now, before = _plain(output), _plain(base_output)
    return bool(_failed_tests(now) - _failed_tests(before)) or _failures(now) > _failures(before)


def _all_lack(text: str, ran: bool) -> bool:
    """Says whether no test got past the missing dependency, where none is known to have passed."""
    counted = re.search(r"^Ran (\d+) tests? in [^\n]*\s+FAILED \([^)]*errors=(\d+)", text, re.M)
    if counted:
        return counted[1] == counted[2]
    return not ran or not re.search(
        r"Tests run: |tests? completed|^\d+ (examples?|runs), ", text, re.M
    )


def _found_no_tests(text: str) -> bool:
    tasks = _GRADLE_TEST.findall(text)
    return set(tasks) == {"NO-SOURCE"} or _has(text, _NO_TESTS)


def _failed_tests(text: str) -> set[str]:
    return {"".join(groups) for groups in re.findall(_FAILED_TEST, text, re.MULTILINE)}


def _failures(text: str) -> int:
    return sum(int("".join(groups)) for groups in _FAILURES.findall(text))


def _plain(output: str) -> str:
    """Removes colours, and cuts lines so that no pattern takes long on one."""
    lines = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", output).splitlines()
    return "\n".join(line[:LONGEST_LINE].rstrip() for line in lines)
