import os
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT


def test_search_lists_usage_and_attempts_behave_the_same_on_postgresql(postgres, migrated_postgres):
    files = [
        Path(__file__).parent / name
        for name in ("search/test_search.py", "review/test_lists.py", "usage/test_usage.py")
    ]
    files.append(ROOT / "tests/webapp/pages/test_submitting.py")
    files.append(ROOT / "tests/webapp/workers/turn/test_writes.py")
    names = ("test_prepared.py", "prepared_on_postgres.py", "test_lookups.py")
    names += ("test_row_writes.py", "test_rate_limit.py")
    files += [ROOT / "tests/webapp/lib" / name for name in names]
    # These are about row locks, which SQLite does not have.
    attempts = ROOT / "tests/webapp/threads/actions/test_attempts.py"
    files += [
        f"{attempts}::test_attempts_that_end_at_once_are_seen_to_have_ended_exactly_once",
        f"{attempts}::test_of_two_picks_at_once_one_counts_and_the_other_attempts_stop",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--ds=tests.postgres_settings", *files],
        env=os.environ | {"TEST_DATABASE_URL": f"{postgres}/review"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
