import pytest

from agent_worker.environment.checks import CheckResult
from agent_worker.proof.change import Change
from agent_worker.proof.compare import Comparison
from agent_worker.proof.exits import other_fault, why_not_shared
from agent_worker.proof.model import Proof, Row
from agent_worker.proof.runs import Run, Runs
from agent_worker.proof.summary import summarize
from agent_worker.reports.results import Case, LoadError, Report
from agent_worker.workspace.commits import Commits, Entry
from tests.support.git import commit, git, make_repository

STATUSES = {".": "passed", "F": "failed", "s": "skipped"}
OLD, NEW, GONE = "tests/test_old.py", "tests/test_new.py", "tests/test_gone.py"
RUST = "pub fn parse() -> u8 {{\n    {}\n}}\n\n#[test]\nfn same() {{\n    parse();\n}}\n{}"
BASE = {
    OLD: "def test_a():\n    f()\ndef test_b():\n    g()\ndef test_edited():\n    f() == 1\n",
    GONE: "def test_gone():\n    pass\n",
    "src/parse.rs": RUST.format(1, ""),
}
CHANGED = {
    OLD: "import os\n" + BASE[OLD].replace("== 1", "== 2") + "\ndef test_added():\n    pass\n",
    NEW: "def test_new():\n    pass\n",
    "tests/test_other.py": "import new\n",
    "src/parse.rs": RUST.format(2, "\n#[test]\nfn inline() {\n    parse();\n}\n"),
}
FILES = {"new": NEW, "gone": GONE}


@pytest.fixture(scope="module")
def change(tmp_path_factory):
    folder = make_repository(tmp_path_factory.mktemp("proof") / "repository", BASE)
    base = git(folder, "rev-parse", "HEAD")
    (folder / GONE).unlink()
    commits = Commits(folder / ".git")
    return Change(commits, base, commits.tree_of(commit(folder, CHANGED)))


def run(results="", *, unloaded=(), cut="", **fields):
    """`results` is like "a. newF": each test's name, and then its status."""
    cases = []
    for word in results.split():
        name, status = word[:-1], STATUSES[word[-1]]
        file = "" if "::" in name else FILES.get(name, OLD)
        cases.append(Case(id=f"{file}::test_{name}" if file else name, status=status, file=file))
    errors = [LoadError(name=file, prefix=f"{file}::", file=file) for file in unloaded]
    failed = "F" in results or bool(errors)
    ending = {"outcome": "failed" if failed else "ok", "exit_code": int(failed)}
    report = Report(cases=cases, load_errors=errors, cut_short=cut)
    return Run(**{"report": report} | ending | fields)


def rows(change, now, *base, **others):
    found = Comparison("pytest", Runs(now, base=list(base), **others), change).rows
    names = {row: [t.name.rpartition("::test_")[2] for t in tests] for row, tests in found.items()}
    return {row: " ".join(each) for row, each in names.items() if each}


def test_a_test_is_fixed_only_if_it_passes_as_the_base_had_it(change):
    def placed(**others):
        return rows(change, run("a."), run("aF"), **others)

    assert placed(old_tests=run("a.")) == {"fixed": "a"}
    assert placed(old_tests=run("aF")) == {"altered": "a"}
    assert placed(old_tests=run("a."), new_tests=[run("a.")]) == {"altered": "a"}
    assert placed(old_tests=run(cut="it timed out")) == {"unmeasured": "a"}
    edited = rows(change, run("edited."), run("editedF"), old_tests=run("edited."))
    assert edited == {"altered": "edited"}
    assert rows(change, run("generated."), run("generated.")) == {"altered": "generated"}


@pytest.mark.parametrize(
    ("edit", "for_a_fix", "for_a_pass"),
    [
        ({OLD: "import a, b\nWANTED = 1\ndef test_a():\n f()\n\ndef test_z():\n g()\n"}, 0, 0),
        ({OLD: "import a\nWANTED = 1\nmock()\ndef test_a():\n f()\n"}, 1, 0),
        ({OLD: "import a\nWANTED = 2\ndef test_a():\n f()\n"}, 1, 1),
        ({"a.snap": "one\ntwo\n"}, 1, 1),
    ],
)
def test_the_bases_tests_run_on_the_change_only_if_what_they_rely_on_differs(
    tmp_path, edit, for_a_fix, for_a_pass
):
    files = {OLD: "import a\nWANTED = 1\ndef test_a():\n f()\n", "a.snap": "one\n"}
    folder = make_repository(tmp_path / "repository", files)
    base, commits = git(folder, "rev-parse", "HEAD"), Commits(folder / ".git")
    change = Change(commits, base, commits.tree_of(commit(folder, edit | {"a.py": ""})))
    for before, is_wanted in (("aF", for_a_fix), ("a.", for_a_pass)):
        runs = Runs(run("a."), base=[run(before)], new_tests=[run("aF")])
        assert ("old_tests" in Comparison("pytest", runs, change).wanted) == is_wanted
    assert rows(change, run("a."), run("a."), old_tests=run("aF")) == {"altered": "a"}
    assert rows(change, run("a."), run("a."), old_tests=run("a.")) == {}


def test_a_test_in_a_changed_submodule_is_not_called_fixed(tmp_path):
    folder = make_repository(tmp_path / "repository", {"a.py": ""})
    base, commits = git(folder, "rev-parse", "HEAD"), Commits(folder / ".git")
    tree = commits.replacing(commits.tree_of(base), {"tests": Entry("160000", base)})
    assert rows(Change(commits, base, tree), run("a."), run("aF")) == {"unmeasured": "a"}


def test_a_base_that_did_not_load_was_fixed_only_in_that_file(change):
    now, base = run("a. other::b."), run(unloaded=[OLD], cut="it stopped")
    assert rows(change, now, base, old_tests=now) == {"fixed": "a", "unmeasured": "other::b"}


@pytest.mark.parametrize(
    ("without", "row"),
    [
        (run("newF"), "proving"),
        (run(unloaded=[NEW]), "proving"),
        (run("new."), "not_proving"),
        (run("news"), "unmeasured"),
        (run("newF", outage=True), "unmeasured"),
        (run(unloaded=["tests/test_other.py"], cut="it stopped"), "unmeasured"),
        (Run(outcome="timed_out"), "unmeasured"),
    ],
)
def test_a_new_test_proves_the_change_only_if_it_was_seen_to_fail_without_it(change, without, row):
    assert rows(change, run("new."), run(), new_tests=[without]) == {row: "new"}


def test_a_test_inside_a_source_file_is_not_guessed_at(change):
    runs = Runs(run("parse::same. parse::inline."), base=[run("parse::same.")])
    comparison = Comparison("cargo test", runs, change)
    (test,) = comparison.rows["unmeasured"]
    assert (test.file, "source file" in test.note) == ("src/parse.rs", True)
    assert (comparison.rows["altered"], comparison.wanted) == ([], {"rerun"})


def test_a_test_is_removed_only_if_the_report_or_the_diff_shows_it(change):
    base = run("a. b. gone.")
    assert rows(change, run("bs"), base) == {"altered": "b a gone"}
    assert rows(change, run("b.", cut="it crashed"), base) == {"missing": "a", "altered": "gone"}
    assert rows(change, Run(outcome="ok"), base) == {"missing": "a b", "altered": "gone"}
    assert rows(change, run(unloaded=[OLD]), base) == {"broken": "a b", "altered": "gone"}


def test_a_result_that_changes_is_flaky_and_neither_fixed_nor_broken(change):
    assert rows(change, run("aF"), run("a."), rerun=run("a.")) == {"flaky": "a"}
    assert rows(change, run("a."), run("aF"), run("a."), old_tests=run("a.")) == {"flaky": "a"}
    runs = Runs(run("a. new."), run("aF newF"), [run("a.")], [run("newF")])
    comparison = Comparison("pytest", runs, change)
    assert [each.file for each in comparison.faults] == [NEW]
    assert not comparison.rows["proving"]


def test_a_new_failing_subtest_breaks_a_test_that_failed_already(change):
    def failing(*subtests):
        case = Case(id="t", status="failed", failed_subtests=subtests)
        return Run(outcome="failed", report=Report(cases=[case]))

    assert rows(change, failing("1", "2"), failing("1")) == {"broken": "t"}
    assert rows(change, failing("1"), failing("1", "2")) == {"already_failing": "t"}


def test_no_further_run_is_wanted_where_it_could_tell_nothing(change):
    def wanted(now, base):
        return Comparison("pytest", Runs(now, base=[base]), change).wanted

    assert wanted(run("a. bF"), run("a. bF")) == set()
    assert wanted(run("aF", outcome="timed_out", cut="it timed out"), run("a.")) == set()
    assert wanted(run("aF added."), run("a.")) == {"rerun", "new_tests"}


TOTALS = "FAILED test_a\n1 failed, 1 passed in 0.31s"
RED = run("aF b.", tail=f"{TOTALS}\nmake: *** [Makefile:2: test] Error 1")


@pytest.mark.parametrize(
    ("command", "now", "why"),
    [
        ("pytest", run("aF b.", tail=TOTALS.replace("31", "7")), ""),
        ("cd api && ruff check && A=1 pytest -k 'a;b' 2>&1", RED, ""),
        ("make test", RED, ""),
        ("pytest && ruff check", RED, "more steps"),
        ("pytest || true; test ! -e bad", RED, "more steps"),
        ("pytest a; pytest b", RED, "more steps"),
        ("./all", run("aF b.", tail=f"{TOTALS}\nstyle: line too long"), "does not end"),
        ("pytest", run("aF b.", tail=TOTALS, exit_code=139), "does not end"),
        ("pytest", run("aF b.", other_fault="its coverage is too low"), "coverage"),
        ("pytest", run("aF b.", unloaded=[NEW]), "not that of"),
        ("pytest -x", run("aF", cut="it stopped"), "not all"),
        ("pytest", run("aF bF"), "not that of"),
        ("pytest", run("aF b. newF"), "not that of"),
        ("pytest", run("a. b.", outcome="failed", exit_code=1), "not that of"),
    ],
)
def test_only_the_bases_own_failures_are_excused(change, command, now, why):
    found = why_not_shared(Comparison(command, Runs(now, base=[RED, RED]), change))
    assert why in found
    assert bool(found) == bool(why)


def test_a_file_that_loads_on_neither_side_is_not_excused(change):
    both = run("aF", unloaded=["tests/test_hidden.py"])
    assert "not all" in why_not_shared(Comparison("jest", Runs(both, base=[both]), change))


def test_gates_and_crashes_are_known_by_their_output():
    faults = [
        "\x1b[31mFAIL Required test coverage of 90% not reached. Total coverage: 50.00%",
        'Jest: "global" coverage threshold for lines (90%) not met: 50%',
        "Found 2 errors in 1 file (checked 9 source files)",
        "Fatal Python error: Aborted",
    ]
    assert all(map(other_fault, faults))
    assert not other_fault(f"Required test coverage of 90% reached.\n{TOTALS}")


def test_a_large_suite_is_counted_whole_and_listed_in_part(change):
    names = [f"secret::{number}" for number in range(1000)]
    now, base = (run(" ".join(name + status for name in names)) for status in "F.")
    comparison = Comparison("pytest", Runs(now, base=[base]), change)
    result = CheckResult(command="pytest", outcome="failed")
    proof = summarize([comparison], [result], change, lambda text: text.replace("secret", "*"))
    assert (proof.headline, len(proof.broken.tests)) == ("1000 broken, of 1000", 200)
    assert "secret" not in proof.model_dump_json()


def test_edited_tests_are_counted_apart_from_those_that_were_taken_away(change):
    def counts(now, base):
        comparison = Comparison("pytest", Runs(run(now), base=[run(base)]), change)
        proof = summarize([comparison], [], change, str)
        return proof.altered.count, proof.only_edited

    assert counts("edited. generated.", "edited. generated.") == (2, 2)
    assert counts("edited. as", "editedF a. gone.") == (3, 0)
    many = " ".join(f"generated{number}." for number in range(250))
    assert counts(many, f"{many} gone.") == (251, 250)


def test_the_leading_line_hides_no_bad_news():
    good = Proof(total=412, fixed=Row(count=2), proving=Row(count=1))
    assert good.headline == "2 fixed, 1 new test fails without this change, 0 broken, of 412"
    bad = Proof(total=3, failed_checks=1, whole=False, runner_config=["tox.ini"])
    assert bad.headline == (
        "1 check failed; 0 broken, of 3; results incomplete; test configuration changed"
    )
    assert Proof(passed_checks=2).headline == "2 checks passed; no results test by test"
