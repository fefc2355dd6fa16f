import pytest

from agent_worker.tools.safe_commands import only_reads


@pytest.mark.parametrize(
    "script",
    [
        "ls -la",
        "cd src && rg -n 'a|b; $(c)' . | head -20",
        "git log --oneline -5; git diff HEAD~1 2>&1",
        'find . -name "*.py" 2>/dev/null || true',
        "sed -n '1,40p' a.py",
    ],
)
def test_plain_reading_is_safe(script):
    assert only_reads(["bash", "-lc", script])


@pytest.mark.parametrize(
    "script",
    [
        "rm a",
        "ls; rm a",
        "ls\nrm a",
        "ls & rm a",
        "ls > a",
        "ls 2>/dev/nullish",
        "echo $(rm a)",
        'echo "`rm a`"',
        "echo 'a\\'; rm a #'",
        "X=1 ls",
        "./ls",
        "rg x *",
        "rg --pre=./evil x",
        "find . -de''lete",
        "sed -n '1w out' a",
        "sed -n 1p -i a",
        "git -c core.pager=evil log",
        "git diff --output=a",
        "git grep -nOevil x",
        "git push",
        "bash -c 'rm a'",
        "ls 'open",
    ],
)
def test_anything_that_could_write_or_run_is_not(script):
    assert not only_reads(["bash", "-c", script])
