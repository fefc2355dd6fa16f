"""A full disk, at moments that a real one cannot be made to hit. The drill fills real ones."""

from unittest.mock import patch

import pytest
from django.db import IntegrityError, OperationalError, connection

from agent_worker.errors import TreadleError
from agent_worker.sandbox.protocol import SandboxError
from agent_worker.scripted.replies import say, shell
from tests.support.threads import error, finished
from webapp.comparisons import advancing
from webapp.environments.models import Environment
from webapp.files.actions import save_file
from webapp.lib import disk
from webapp.threads import record
from webapp.threads.models import Race
from webapp.workers.publishing.publish import Publisher
from webapp.workers.turn.journal import DatabaseJournal
from webapp.workers.workspace.lost_calls import describe_lost_calls

NO_SPACE = OperationalError('could not extend file "base/5/16": No space left on device')


@pytest.fixture
def fill(monkeypatch):
    """Call it to make the disk count as full, and with False to give it room again."""
    return lambda is_full=True: monkeypatch.setattr(disk, "MIN_FREE_BYTES", 2**62 if is_full else 0)


def test_an_output_and_an_ending_wait_for_room_in_the_database(model, start, work, monkeypatch):
    def fail_twice(owner, name):
        real, failures = getattr(owner, name), [NO_SPACE] * 2

        def write(*arguments, **options):
            if failures:
                raise failures.pop()
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, write)

    def finish_call(*arguments, real=DatabaseJournal.finish_call):
        fail_twice(DatabaseJournal, "_store")
        real(*arguments)

    monkeypatch.setattr(DatabaseJournal, "finish_call", finish_call)
    fail_twice(record, "end_turn")
    model.will([shell("echo ran | tee -a count")], [say("Done.")])
    thread = work(start())
    assert (thread.status, thread.checkpoint.added) == ("completed", 1)
    assert model.outputs()[0].endswith("ran\n")


def test_an_edit_is_refused_before_it_changes_anything(owner, model, start, work, look, fill):
    model.will([shell("echo 1 > work")], [say("Done.")])
    thread = work(start())
    fill()
    with pytest.raises(TreadleError, match=r"^The disk is full"):
        save_file(owner, thread, "new", "By hand\n", None)
    fill(False)
    save_file(owner, thread, "new", "Again\n", None)
    thread.refresh_from_db()
    assert (thread.outcome, b"+Again" in thread.patch()) == ("completed", True)


def test_calls_that_an_edits_checkpoint_may_hold_are_not_called_lost(
    owner, model, start, work, look
):
    model.will([shell("echo 1 > work")], [say("Done.")])
    thread = work(start())
    thread.unsaved_calls = 1
    assert "so it lacks what" in describe_lost_calls(thread)
    save_file(owner, thread, "new", "By hand\n", None)
    thread.refresh_from_db()
    thread.unsaved_calls = 1
    assert "so it may lack what" in describe_lost_calls(thread)


def test_a_check_that_fails_on_a_full_disk_says_nothing_of_the_work(
    owner, repository, model, start, fill, monkeypatch
):
    Environment.objects.update_or_create(repository=repository, defaults={"checks": "false"})
    monkeypatch.setattr(Publisher, "_has_changes", lambda _: fill() or True)
    model.will([shell("echo 1 > work")], [say("Done.")])
    thread = finished(start())
    assert (thread.status, thread.checks) == ("failed", "none")
    assert error(thread).startswith("The disk is full")


def test_attempts_are_still_ranked_when_there_is_room(provider, start):
    thread = start(rivals=[provider.models.first()])
    Race.objects.update(comparing=True)
    with patch.object(advancing, "_advance", side_effect=NO_SPACE), pytest.raises(OperationalError):
        advancing.advance(thread.race)
    assert Race.objects.get().comparing


def test_a_page_names_the_full_disk(client, owner, monkeypatch):
    def refuse(*_):
        raise NO_SPACE

    client.force_login(owner)
    client.raise_request_exception = False
    with connection.execute_wrapper(refuse):
        reply = client.get("/")
    assert (reply.status_code, reply.text) == (507, disk.FOR_REQUESTS)


def test_the_words_for_a_full_disk_can_mean_something_else():
    assert not disk.is_transient(IntegrityError("Key (name)=(No space left on device) exists."))
    for said in [
        "crun: create keyring `a1`: Disk quota exceeded",
        "bwrap: Creating new namespace failed: No space left on device",
    ]:
        shown = str(disk.as_full_disk(SandboxError(said)))
        assert said in shown
        assert "disk is full" not in shown
    assert "disk is full" in str(disk.as_full_disk(SandboxError("cp: No space left on device")))
