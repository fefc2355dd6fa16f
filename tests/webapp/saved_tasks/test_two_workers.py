"""Two real workers on PostgreSQL and Redis, under a clock that the test sets."""

import psycopg

from agent_worker.scripted.replies import say
from tests.support import ROOT, eventually
from tests.support.clock import Clock

WORK = "from tests.support.clocked_worker import work; work({!r}, {!r})"
RUNS = """
    SELECT to_char(due_at AT TIME ZONE 'UTC', 'MM-DD HH24:MI'), status FROM saved_tasks_run
    LEFT JOIN threads_thread ON threads_thread.id = thread_id ORDER BY saved_tasks_run.id
"""


def test_a_schedule_fires_once_whatever_the_clock_does(team_install, model, origin, tmp_path):
    install, clock, expected = team_install, Clock(tmp_path / "clock"), []
    install.use_model(model)
    when = ("--schedule", "30 2 * * *", "--time-zone", "berlin")
    install.json("saved", "add", "Look", "--prompt", "Look around", "--repo", str(origin), *when)
    database = install.enter_context(psycopg.connect(install.env["DATABASE_URL"], autocommit=True))
    database.execute("UPDATE saved_tasks_savedtask SET next_run_at = '2131-03-20 01:30Z'")
    clock.set("2131-03-19T12:00Z")
    for name in ("one", "two"):
        arguments = (ROOT / "manage.py", "shell", "-v0", "-c", WORK.format(str(clock.path), name))
        install.start(*arguments, program="python")

    def at(moment, fires=None):
        if fires:
            model.will([say("Nothing to do.")])
            expected.append((fires, "completed"))
        clock.set(f"2131-{moment}Z")
        both = [clock.path.read_text()] * 2
        eventually(lambda: [x.read_text() for x in tmp_path.glob("*.looked")] == both, 120)
        assert len(database.execute(RUNS).fetchall()) == len(expected)
        eventually(lambda: database.execute(RUNS).fetchall() == expected, 120)

    at("03-24T12:00", fires="03-20 01:30")  # After five missed nights.
    at("03-25T00:59")
    at("03-25T01:00", fires="03-25 01:00")  # Berlin has no 02:30 today.
    at("03-25T00:10")  # The system's clock is set back.
    at("03-25T01:35")
    at("10-28T00:10", fires="03-26 00:30")
    at("10-28T00:30", fires="10-28 00:30")
    at("10-28T01:30")  # It is 02:30 again.
    assert len(model.requests) == 4
    assert len(list(tmp_path.glob("*.due4"))) == 2
