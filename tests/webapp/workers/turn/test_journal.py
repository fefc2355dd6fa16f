from collections import Counter
from threading import current_thread, main_thread

import pytest
from django.db import connections
from django.db.backends.signals import connection_created

from agent_worker.model.transport import Route
from agent_worker.sandbox.guest_sandbox import GuestSandbox
from agent_worker.scripted.replies import say, shell, think
from webapp.threads.actions import send_message


@pytest.fixture
def traced():
    """The statements that SQLite gets from this thread, since Django does not see a step's."""
    statements = []

    def note(sql):
        if current_thread() is main_thread():
            statements.append(sql)

    def trace(connection, **_):
        connection.connection.set_trace_callback(note)

    connection_created.connect(trace)
    yield statements
    connection_created.disconnect(trace)


def test_a_step_takes_two_transactions_and_no_read(model, start, work, traced, monkeypatch):
    monkeypatch.setattr("webapp.workers.workspace.checkpointer.THINKING_SECONDS", 600)

    def statements(steps):
        model.will(*([think("Hm."), shell(f"true {n}")] for n in range(steps)), [say("Done.")])
        thread = start()
        traced.clear()
        work(thread)
        return Counter(sql.split()[0] for sql in traced)

    statements(1)  # The first task on a commit also stores it.
    one = statements(1)
    assert statements(11) - one == {"BEGIN": 20, "UPDATE": 20, "INSERT": 70, "COMMIT": 20}


def test_no_connection_is_held_while_the_model_thinks_or_a_command_runs(
    owner, model, start, work, monkeypatch
):
    turns_own, held = connections["default"], []

    def looking(then):
        def look(*arguments, **options):
            if current_thread() is main_thread():  # Not a checkpoint's.
                held.append(turns_own.connection is not None)
            return then(*arguments, **options)

        return look

    monkeypatch.setattr(GuestSandbox, "run", looking(GuestSandbox.run))
    monkeypatch.setattr(Route, "post", looking(Route.post))
    model.will([shell("echo x > new")], [say("Done.")], [shell("true")], [say("Again.")])
    thread = work(start())
    send_message(owner, thread, "More")
    assert work(thread).status == "completed"
    assert held == [False] * max(len(held), 6)
