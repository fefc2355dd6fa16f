from collections import Counter

from django.db import connection
from django.test.utils import CaptureQueriesContext

from agent_worker.scripted.replies import say, shell, think


def test_a_step_takes_three_transactions_and_no_read(model, start, work, monkeypatch):
    monkeypatch.setattr("webapp.workers.workspace.THINKING_SECONDS", 600)

    def statements(steps):
        model.will(*([think("Hm."), shell("true")] for _ in range(steps)), [say("Done.")])
        thread = start()
        with CaptureQueriesContext(connection) as queries:
            work(thread)
        return Counter(query["sql"].split()[0] for query in queries)

    statements(1)  # The first task on a commit also stores it.
    one = statements(1)
    assert statements(11) - one == {"BEGIN": 30, "UPDATE": 40, "INSERT": 60, "COMMIT": 30}
