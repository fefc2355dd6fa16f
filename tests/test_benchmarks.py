import subprocess
import sys

from tests.support import ROOT


def test_the_benchmarks_run_at_a_small_scale():
    argv = [
        sys.executable,
        "-m",
        "benchmarks",
        "--no-peers",
        "--mode",
        "embedded",
        "--protocol",
        "messages",
        "--scale",
        "0.01",
    ]
    done = subprocess.run(
        [*argv, "steps", "crowd", "pages", "changes"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| Treadle, embedded | ") == 3
    assert "| Opening a task | " in done.stdout
