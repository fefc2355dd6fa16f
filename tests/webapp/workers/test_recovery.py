import os
import shutil
import uuid
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import OperationalError
from django.db.models import Value
from django.utils import timezone

from agent_worker.events import CallStarted, Notice
from agent_worker.lib.stop import Stop
from agent_worker.scripted.replies import say, shell
from tests.support import eventually
from tests.support.git import commit, git
from tests.support.model import PNG
from tests.support.threads import error, events, in_background
from webapp.threads import actions
from webapp.threads.models import Thread
from webapp.workers.claiming import run_turn
from webapp.workers.turn.journal import DatabaseJournal
from webapp.workers.turn.lease import Lease, LeaseLost
from webapp.workers.turn.setbacks import MAX_CRASHES, MAX_OUTAGES
from webapp.workers.upkeep.orphans import remove_orphaned_files, remove_orphaned_sandboxes
from webapp.workers.upkeep.sweeper import Sweeper, extend_leases
from webapp.workers.workspace import checkpoints
from webapp.workers.workspace.backend import get_backend
from webapp.workers.workspace.names import workspace_name


def expire():
    Thread.objects.update(lease_expires=timezone.now() - timedelta(seconds=1))


def test_only_one_worker_gets_a_turn(start):
    thread = start()
    assert Lease.claim(thread.pk)
    Sweeper().sweep()
    assert Lease.claim(thread.pk) is None


def test_a_worker_whose_lease_has_passed_can_write_nothing(start):
    thread = start()
    journal = DatabaseJournal(Lease.claim(thread.pk), Stop())
    expire()
    with pytest.raises(LeaseLost):
        journal.add_events([Notice(text="late")])
    Sweeper().sweep()
    assert Lease.claim(thread.pk)
    with pytest.raises(LeaseLost):
        journal.add_events([Notice(text="late")])


def test_a_turn_that_keeps_killing_workers_fails(start):
    thread = start()
    for _ in range(MAX_CRASHES):
        assert Lease.claim(thread.pk)
        expire()
        Sweeper().sweep()
    thread.refresh_from_db()
    assert thread.status == "failed"


def test_a_turn_that_keeps_meeting_a_database_error_fails(start, monkeypatch):
    def fail(_):
        raise OperationalError("database is locked")

    monkeypatch.setattr("webapp.workers.kinds.run", fail)
    thread = start()
    for _ in range(MAX_OUTAGES):
        assert Thread.objects.get().status == "queued"
        run_turn(str(thread.pk))
    thread = Thread.objects.get()
    assert (thread.status, thread.turn.crashes) == ("failed", 0)
    assert error(thread).startswith("The database failed 10 times")


def test_a_turn_that_keeps_restarting_the_database_fails(start, monkeypatch):
    monkeypatch.setattr("webapp.workers.upkeep.sweeper._database_restarted", lambda _: True)
    thread = start()
    for _ in range(MAX_OUTAGES):
        assert Lease.claim(thread.pk)
        expire()
        Sweeper().sweep()
    assert error(Thread.objects.get()).startswith("The database failed 10 times")


def test_a_restart_of_the_database_gives_no_time_to_a_worker_that_had_died_before(start):
    now = timezone.now()
    threads = [start() for _ in range(4)]  # The first has been renewed since the restart.
    for thread, seconds in zip(threads, (-700, 60, 63, 75), strict=True):
        Lease.claim(thread.pk)
        Thread.objects.filter(pk=thread.pk).update(lease_expires=now - timedelta(seconds=seconds))
    for _ in range(2):  # As each new connection does.
        extend_leases(Value(now + timedelta(minutes=10)))
    Sweeper().sweep()
    statuses = [Thread.objects.get(pk=thread.pk).status for thread in threads]
    assert statuses == ["preparing", "preparing", "preparing", "queued"]


def test_a_lost_wake_up_is_repeated_sooner_for_a_takeover(start, monkeypatch):
    lost, new = start(), start()
    Lease.claim(lost.pk)
    expire()
    sweeper, clock, woken = Sweeper(), SimpleNamespace(monotonic=lambda: 0), []
    monkeypatch.setattr("webapp.workers.upkeep.sweeper.time", clock)
    sweeper.sweep()
    monkeypatch.setattr("webapp.threads.live.announce.wake_worker", woken.append)
    for seconds, expected in [(0.5, set()), (1, {lost.pk}), (5, {lost.pk, new.pk})]:
        clock.monotonic = lambda now=seconds: now
        sweeper.sweep()
        assert set(woken) == expected


def test_a_stop_is_honoured_when_the_worker_has_died(owner, start):
    thread = start()
    Lease.claim(thread.pk)
    actions.stop_turn(owner, thread)
    expire()
    Sweeper().sweep()
    thread.refresh_from_db()
    assert thread.status == "cancelled"


def test_a_follow_up_uses_the_workspace_that_is_there(owner, model, start, work):
    model.will(
        [shell("echo cached > build.log")], [say("One.")], [shell("cat *.log")], [say("Two.")]
    )
    thread = work(start())
    actions.send_message(owner, thread, "More")
    work(thread)
    assert model.outputs()[-1].endswith("cached\n")


def test_another_host_goes_on_after_the_remote_has_lost_the_base(
    owner, origin, model, start, work, settings
):
    model.will([shell("touch other")], [say("Done.")], [shell("echo 1 > work")], [say("One.")])
    work(start("An earlier thread, so that this one's base is stored in two parts"))
    commit(origin, {"second": ""})
    thread = work(start())
    for folder in (origin, settings.CONFIG.home / "mirrors", settings.CONFIG.home / "workspaces"):
        shutil.rmtree(folder)
        folder.mkdir()
    git(origin, "init", "-q")

    model.will([shell("echo 2 >> work; git rev-list --count HEAD; cat greet.py")], [say("Two.")])
    actions.send_message(owner, thread, "More")
    thread = work(thread)
    assert model.outputs()[-1].endswith('2\nprint("hello")\n')
    assert "rebuilt from a checkpoint" in model.texts("developer")[-1]
    assert thread.patch().endswith(b"+1\n+2\n")


def test_the_model_hears_of_the_rebuild_after_a_restore(owner, model, start, work):
    model.will([shell("echo 1 > work")], [say("One.")], [say("Two.")])
    thread = work(start())
    Thread.objects.update(workspace=None)
    actions.send_message(owner, thread, "More")
    work(thread)
    assert "rebuilt from a checkpoint" in model.texts("developer")[-1]


def test_a_stop_after_a_crash_still_records_the_work(owner, model, start, work, settings):
    model.will([shell("echo kept > work; sleep 600")])
    thread = start()
    worker = in_background(thread)
    eventually(
        lambda: [p for p in settings.CONFIG.home.glob("workspaces/*/work/work") if p.read_text()]
    )
    expire()
    worker.join()
    actions.stop_turn(owner, thread)
    Sweeper().sweep()
    thread = work(thread)
    assert thread.status == "cancelled"
    assert thread.patch().endswith(b"+kept\n")
    assert events(thread, "call_finished")[0].outcome == "interrupted"


def test_a_model_that_had_answered_is_told_which_calls_another_host_lacks(
    model, start, work, follow_up, settings, monkeypatch
):
    def die(*_):
        raise LeaseLost

    model.will([shell("touch saved")], [say("One.")])
    thread = work(start())
    model.will([shell("touch first")], [shell("touch second")], [say("Too early.")])
    with monkeypatch.context() as patched:
        patched.setattr(checkpoints, "store", die)
        follow_up(thread)
    shutil.rmtree(settings.CONFIG.home / "workspaces")
    expire()
    Sweeper().sweep()

    model.will([shell("ls")], [say("Two.")])
    thread = work(thread)
    told = model.texts("user")[-1]
    assert told.split("\n")[1:] == ["- shell: touch first", "- shell: touch second"]
    assert [notice.text for notice in events(thread, "notice")].count(told) == 1
    assert model.outputs()[-1].endswith("greet.py\nsaved\n")


def test_a_script_that_died_with_its_worker_is_shown_as_interrupted(start):
    thread = start()
    journal = DatabaseJournal(Lease.claim(thread.pk), Stop())
    journal.add_events([CallStarted(key="k", tool="script", title="Setup")])
    expire()
    Sweeper().sweep()
    assert [(e.key, e.outcome) for e in events(thread, "call_finished")] == [("k", "interrupted")]


def test_orphans_are_removed_and_what_is_in_use_stays(model, start, work, settings):
    model.will([shell("touch work")], [say("Done.")])
    thread, claimed = work(start(images=[PNG])), start()
    Lease.claim(claimed.pk)
    home = settings.CONFIG.home

    def on_disk():
        return {*home.glob("workspaces/*"), *(p for p in home.glob("storage/**/*") if p.is_file())}

    (home / "workspaces" / workspace_name(claimed.pk, uuid.uuid4())).mkdir()
    in_use = on_disk()
    (home / "workspaces" / workspace_name(thread.pk, uuid.uuid4())).mkdir()
    thread.write_file(b"a checkpoint whose row was never written")
    [pack] = home.glob("storage/bases/*/*")
    shutil.copy(pack, pack.with_name(f"{thread.base_commit}-0.pack"))
    for path in on_disk():
        os.utime(path, (0, 0))
    young = home / "storage" / thread.stored_path(thread.write_file(b"its row is on the way"))

    remove_orphaned_sandboxes(get_backend())
    remove_orphaned_files()
    assert on_disk() == in_use | {young}
