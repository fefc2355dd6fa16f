import pytest

from tests.support.runners import SECRET, python_project

MIXED = f"""
    import os, subprocess, sys, unittest
    import pytest

    def test_passes():
        assert "treadle" not in os.environ.get("PYTHONPATH", "") + "".join(sys.path)

    def test_fails():
        os.write(1, b"\\xff\\xfe")
        raise KeyError("{SECRET}")

    @pytest.mark.parametrize("n", [1, 2, object()], ids=repr)
    def test_each(n):
        assert n != 2

    @pytest.mark.xfail
    def test_known():
        assert False

    @pytest.fixture
    def leaky():
        yield
        raise OSError

    def test_teardown(leaky):
        pass

    def test_runs_pytest():
        assert subprocess.run(["pytest", "inner/check.py"]).returncode == 1

    class Parts(unittest.TestCase):
        def test_parts(self):
            for n in range(3):
                with self.subTest(n=n):
                    self.assertNotEqual(n, 1)
"""
TWO = "def test_a(): assert False\ndef test_b(): pass\n"


@pytest.fixture
def project(tmp_path):
    with python_project(tmp_path / "box") as box:
        yield box


@pytest.mark.parametrize(
    "command", ["make -s test", "cd api && PYTHONPATH=. pytest -p xdist -n1 -p no:junitxml"]
)
def test_pytest_reports_each_test_by_its_path_in_the_repository(project, command):
    project.write({"api/test_a.py": MIXED, "api/inner/check.py": TWO})
    project.write({"Makefile": "test:\n\tcd api; pytest -W error --junitxml=own.xml\n"})

    ran = project.check(command)

    assert {name.removeprefix("api/test_a.py::"): v for name, v in ran.statuses.items()} == {
        "test_passes": "passed",
        "test_fails": "failed",
        "test_each[1]": "passed",
        "test_each[2]": "failed",
        "test_each[<object object at …>]": "passed",
        "test_known": "skipped",
        "test_teardown": "failed",
        "test_runs_pytest": "passed",
        "Parts::test_parts": "failed",
    }
    assert ran.report.whole
    assert {case.file for case in ran.report.cases} == {"api/test_a.py"}
    assert ran.case("api/test_a.py::test_fails").message == "KeyError: '[secret: TOKEN]'"
    [subtest] = ran.case("api/test_a.py::Parts::test_parts").failed_subtests
    assert "1" in subtest
    assert project.bash("test -s api/own.xml").ok == command.startswith("make")
    assert "treadle" not in ran.output


def test_a_file_that_does_not_import_accounts_for_its_tests(project):
    project.write({"test_new.py": "from os import nothing", "test_old.py": TWO})

    stopped, went_on = project.check("pytest"), project.check("pytest -x", keep_going=True)

    assert (stopped.exit_code, stopped.statuses) == (2, {})
    assert stopped.report.cut_short
    error = stopped.report.load_error_of("test_new.py::test_it")
    assert error.file == "test_new.py"
    assert error.message.startswith("ImportError: cannot import name 'nothing'")
    assert stopped.report.load_error_of("test_old.py::test_a") is None
    assert went_on.statuses == {"test_old.py::test_a": "failed", "test_old.py::test_b": "passed"}
    assert (went_on.report.cut_short, went_on.report.whole) == ("", False)

    project.write({"conftest.py": "import nothing"})
    assert project.check("pytest").report.load_error_of("test_old.py::test_a").name == "conftest.py"


def test_a_run_that_is_cut_short_is_not_whole(project):
    crash = "import os\ndef test_a(): pass\ndef test_b(): os._exit(0)"
    project.write({"test_two.py": TWO, "test_crash.py": crash})

    early, crashed = project.check("pytest -x test_two.py"), project.check("pytest test_crash.py")

    assert early.statuses == {"test_two.py::test_a": "failed"}
    assert early.report.cut_short == "the runner stopped before its last test"
    assert (crashed.exit_code, crashed.statuses) == (0, {"test_crash.py::test_a": "passed"})
    assert crashed.report.cut_short == "the runner crashed or was killed"


def test_finding_no_tests_is_a_report_and_running_no_runner_is_none(project):
    empty = project.check("pytest").report

    assert (empty.cases, empty.whole) == ((), True)
    assert project.check("pytest --collect-only || python -c 'import unittest'").report is None


def test_unittest_reports_each_test_and_what_kept_others_from_running(project):
    cases = """
        import unittest

        class Sums(unittest.TestCase):
            def test_passes(self): pass
            def test_fails(self): self.assertEqual(1, 2)
            @unittest.skip("later")
            def test_skipped(self): pass
            def test_parts(self):
                for n in range(3):
                    with self.subTest(n=n):
                        self.assertNotEqual(n, 1)

        class Unready(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError("no disk")
            def test_it(self): pass
    """
    project.write({"t/__init__.py": "", "t/test_a.py": cases, "t/test_b.py": "import nothing"})

    ran = project.check("python -W error -m unittest")

    assert ran.statuses == {
        "t/test_a.py::Sums::test_fails": "failed",
        "t/test_a.py::Sums::test_parts": "failed",
        "t/test_a.py::Sums::test_passes": "passed",
        "t/test_a.py::Sums::test_skipped": "skipped",
    }
    assert ran.case("t/test_a.py::Sums::test_fails").message == "AssertionError: 1 != 2"
    assert ran.case("t/test_a.py::Sums::test_parts").failed_subtests == ("(n=1)",)
    assert {each.prefix: each.message for each in ran.report.load_errors} == {
        "t/test_a.py::Unready::": "OSError: no disk",
        "t/test_b.py::": "ModuleNotFoundError: No module named 'nothing'",
    }
    assert not ran.report.cut_short
    assert project.check("python -m unittest -f t.test_a").report.cut_short


def test_a_runner_that_runs_twice_reports_both_runs(project):
    project.write({"test_a.py": "import unittest\nclass A(unittest.TestCase):\n def test(_): pass"})

    ran = project.check("python -m unittest && python -m unittest")

    assert list(ran.statuses) == ["test_a.py::A::test", "test_a.py::A::test (2)"]


def test_python_starts_as_it_would_without_the_hooks(project):
    project.write({"own/sitecustomize.py": "print('own')"})
    script = """PYTHONPATH=$PYTHONPATH:own python -c 'import sys; print(sys.path[1])'"""

    assert project.check(script).output == "own\n/workspace/own\n"
    assert not project.bash("find ~ -name 'treadle*'").head
