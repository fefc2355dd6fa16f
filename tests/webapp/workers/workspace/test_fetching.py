"""Tasks that are submitted together share a fetch, and none misses a push from before it."""

import pytest

from agent_worker.scripted.replies import say
from tests.support.git import commit, git
from webapp.workers.workspace import fetching


@pytest.fixture(autouse=True)
def share_for_long(monkeypatch):
    monkeypatch.setattr(fetching, "SHARE_SECONDS", 600)
    monkeypatch.setattr(fetching, "_recent", {})


@pytest.fixture
def push(origin):
    def add_commit():
        commit(origin, {"new.txt": "new\n"})
        return git(origin, "rev-parse", "HEAD").strip()

    return add_commit


def test_a_task_that_was_queued_before_a_fetch_shares_it(model, start, work, push):
    model.will([say("Done.")], [say("Done.")])
    first, second = start(), start()
    base = work(first).base_commit
    assert push() != base
    second = work(second)
    assert (second.status, second.base_commit) == ("completed", base)


def test_a_task_that_is_submitted_after_a_push_starts_from_it(model, start, work, push):
    model.will([say("Done.")], [say("Done.")])
    work(start())
    pushed = push()
    assert work(start()).base_commit == pushed


def test_a_task_that_is_submitted_during_a_fetch_does_not_share_it(
    model, start, work, push, monkeypatch
):
    model.will([say("Done.")], [say("Done.")])
    first, fetch, meanwhile = start(), fetching.Source.fetch, []

    def fetch_slowly(source, stop):
        listing = fetch(source, stop)
        if not meanwhile:
            meanwhile.extend([push(), start()])
        return listing

    monkeypatch.setattr(fetching.Source, "fetch", fetch_slowly)
    work(first)
    pushed, second = meanwhile
    assert work(second).base_commit == pushed


def test_a_task_that_waited_long_fetches_again(model, start, work, push, monkeypatch):
    monkeypatch.setattr(fetching, "SHARE_SECONDS", 0)
    model.will([say("Done.")], [say("Done.")])
    first, second = start(), start()
    work(first)
    pushed = push()
    assert work(second).base_commit == pushed
