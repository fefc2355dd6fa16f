import pytest

from agent_worker.environment.checks import Check, read_checks
from agent_worker.errors import TreadleError


@pytest.mark.parametrize(
    ("line", "check"),
    [
        ("make test # all of them", Check("make test # all of them")),
        ("grep '#x' a  #Timeout = 2 min", Check("grep '#x' a", 120)),
        ("npm t # paths: web/, '*.json'; timeout: 90", Check("npm t", 90, ["web/", "*.json"])),
        ("go test # timeout: 1.5h, path: ./api", Check("go test", 5400, ["/api"])),
        (
            "make # JUnit: out/**/*.xml, 'my reports'; timeout: 5",
            Check("make", 5, junit=["out/**/*.xml", "my reports"]),
        ),
    ],
)
def test_options_stand_in_a_comment(line, check):
    assert read_checks(f"# first\n\n  {line}\n") == [check]


@pytest.mark.parametrize("timeout", ["soon", "0", "7h", ""])
def test_a_timeout_that_is_none_is_named(timeout):
    with pytest.raises(TreadleError, match="is not a timeout"):
        read_checks(f"make # timeout: {timeout}")


def test_a_junit_option_must_name_a_file():
    with pytest.raises(TreadleError, match="names no file"):
        read_checks("make # junit: , timeout: 5")


def test_paths_match_as_in_gitignore():
    check = Check("make", paths=["web/", "*.c", "!vendor/*.c"])
    assert check.applies_to(["README", "src/a.c"])
    assert check.applies_to(["web/x/y.js"])
    assert not check.applies_to(["vendor/a.c", "webby"])
