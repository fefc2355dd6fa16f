"""A sandbox between its turns: what stays, what it may do, and what ends it."""

import re
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.db import OperationalError
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.events import Notice
from agent_worker.rules import Rules
from agent_worker.sandbox.protocol import SandboxLost
from agent_worker.scripted.replies import call, say, shell
from agent_worker.tools.base import NEW_SANDBOX
from tests.support import eventually
from tests.support.api import Api
from tests.support.git import commit
from tests.support.kept import edit, run_in
from tests.support.model import extends
from tests.support.servers import echo_server
from tests.support.threads import events
from webapp.environments.models import Environment
from webapp.threads import actions
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.retention import archive_thread
from webapp.threads.models import Checkpoint, KeptSandbox, ModelNotice
from webapp.threads.sandboxes import WORKER_LOST, owner_of, state_of
from webapp.workers.claiming import run_turn
from webapp.workers.kept.keeper import GAVE_WAY
from webapp.workers.kept.opening import is_requested
from webapp.workers.kept.registry import registry
from webapp.workers.pacing import Pacer
from webapp.workers.process import WORKER_ID
from webapp.workers.upkeep.orphans import remove_orphaned_sandboxes
from webapp.workers.upkeep.reclaim import reclaim
from webapp.workers.upkeep.retention import remove_erased_workspaces
from webapp.workers.upkeep.sweeper import Sweeper
from webapp.workers.workspace.backend import get_backend
from webapp.workers.workspace.launch import ENVIRONMENT_CHANGED
from webapp.workers.workspace.setup import EnvironmentSetup

pytestmark = pytest.mark.usefixtures("look")


def told(model):
    return " ".join(model.texts("developer"))


def test_a_session_outlives_its_turn_and_the_model_hears_only_of_a_real_restart(
    owner, model, start, work, follow_up, look
):
    model.will([call("exec_command", cmd="touch new; cat", yield_time_ms=50)], [say("It runs.")])
    thread = work(start())
    session = int(re.search(r"session ID (\d+)", model.outputs()[0])[1])
    assert (owner_of(thread), thread.checkpoint.files) == (WORKER_ID, 1)

    typing = [call("write_stdin", session_id=session, chars="still here\n")]
    model.will(typing, [say("Yes.")])
    thread = follow_up(thread)
    assert "still here" in model.outputs()[-1]
    assert NEW_SANDBOX not in told(model)

    kept, api, path = registry.get(thread.pk), Api(owner), f"tasks/{thread.pk}/sandbox"
    pids = []
    for script in ("echo $$; exec sleep 600", "sleep 600 >/dev/null & echo $!; cat"):
        server = kept.sandbox.serve(["sh", "-c", script], {})
        pids.append(int(server.recv(100)))
        server.close()  # As an MCP server's is, at the end of each turn.
    eventually(lambda: not any(run_in(kept, f"kill -0 {pid}").ok for pid in pids))
    assert api.ok("DELETE", path)["state"] == "open"
    look()
    assert api.get(path) == {"state": "none", "reason": "The sandbox was ended on request."}
    with pytest.raises(SandboxLost):
        run_in(kept, "true")

    assert api.post(path)["state"] == "opening"
    before = (thread.last_event, thread.turns.count(), thread.outcome)
    thread = work(thread)
    assert state_of(thread).state == "open"
    assert (thread.last_event, thread.turns.count(), thread.outcome) == before
    edit(registry.get(thread.pk), owner, "echo mine > new", "new")
    model.will(typing, [say("Gone.")])
    thread = follow_up(thread)
    assert "There is no session" in model.outputs()[-1]
    assert NEW_SANDBOX in told(model)
    assert 'by hand: ["new"]' in told(model)
    assert b"+mine" in thread.patch()
    assert extends(model.requests[-1], model.requests[0])


def test_it_waits_with_an_approval_and_has_only_the_agents_present_rights(
    owner, repository, model, start, work, look, settings, monkeypatch
):
    with echo_server() as url:
        host = url.removeprefix("http://").rstrip("/")
        monkeypatch.setattr(settings.CONFIG, "private_hosts", host)
        fetch = f"curl -sf --noproxy '' -m 5 http://{host}/"
        model.will([shell("echo mark > /tmp/mark")], [shell("cp /tmp/mark .")], [say("Done.")])
        thread = work(start(rules=Rules(policy="untrusted", hosts=(host,))))
        for _ in range(2):
            actions.decide(owner, thread, events(thread, "approval")[-1].key, "once")
            thread = work(thread)
        assert b"+mark" in thread.patch()
        assert NEW_SANDBOX not in told(model)
        kept = registry.get(thread.pk)
        assert run_in(kept, fetch).ok

        actions.change_rules(owner, thread, hosts=(), mode="read-only")
        look()
        assert not run_in(kept, fetch).ok
        assert not run_in(kept, "touch new").ok
    thread.refresh_from_db()
    assert [each.allowed for each in events(thread, "host_seen")] == [True, False]
    assert thread.outcome == "completed"

    monkeypatch.setattr("webapp.workers.kept.keeper.READ_SECONDS", 0)
    look()
    look()
    masker = kept.masker
    look()
    assert kept.masker is masker, "it was refreshed though no setting has changed"
    Environment.objects.create(repository=repository, agent_secrets={"TOKEN": "a-new-secret"})
    kept.is_claimed = True  # As while the checks run, when only their turn can end it.
    look()  # This reads the settings, and the next acts on them.
    look()
    assert not kept.ended.is_set()
    kept.is_claimed = False
    look()
    assert state_of(thread) == ("none", ENVIRONMENT_CHANGED)


def test_it_ends_when_idle_or_in_the_way_but_is_safe_from_the_sweeps(
    owner, model, start, work, look, settings, monkeypatch
):
    monkeypatch.setattr(settings.CONFIG, "concurrency", 2)
    model.will(*[[say("Done.")]] * 3)
    first, second = work(start()), work(start())
    used = registry.get(first.pk)
    reclaim(get_backend(), 0)
    remove_orphaned_sandboxes(get_backend())
    assert run_in(used, "git log && cat greet.py").ok

    with used.in_use():
        third = work(start())
        look()
        assert state_of(second) == ("none", GAVE_WAY)
        for kept in registry.all():
            kept.used_at -= 601
        look()
        assert [bool(owner_of(each)) for each in (first, third)] == [True, False]
    look()
    assert owner_of(first)
    assert not Checkpoint.objects.exists()

    lacks = iter(["short of memory"] * 2)
    for module in ("claiming", "kept.keeper"):
        monkeypatch.setattr(f"webapp.workers.{module}.shortage", lambda: next(lacks, ""))
    model.will([say("Done.")])
    fourth = work(start())
    assert (fourth.status, state_of(first)) == ("completed", ("none", GAVE_WAY))
    archive_thread(owner, fourth)
    look()
    assert "archived" in state_of(fourth).reason
    with pytest.raises(TreadleError, match="Unarchive it"):
        actions.open_sandbox(owner, fourth)


def test_erasure_ends_it_and_leaves_nothing(owner, model, start, work, look, settings):
    model.will([say("Done.")])
    thread = work(start())
    kept = registry.get(thread.pk)
    edit(kept, owner, "touch mine")
    erase_thread(owner, thread)
    with pytest.raises(SandboxLost):
        edit(kept, owner, "touch late")
    assert remove_erased_workspaces()
    assert kept.ended.is_set()
    assert KeptSandbox.objects.count() == ModelNotice.objects.count() == 0
    assert not [
        *settings.CONFIG.home.glob("workspaces/*"),
        *settings.CONFIG.home.glob("storage/threads/*/*"),
    ]


def test_an_owner_that_wakes_after_its_lease_writes_nothing_and_starts_afresh(
    owner, model, start, work, follow_up
):
    model.will([shell("touch one")], [say("Done.")])
    thread = work(start())
    frozen = registry.get(thread.pk)
    KeptSandbox.objects.update(worker="another")
    actions.send_message(owner, thread, "More")
    assert work(thread).status == "queued"
    actions.stop_turn(owner, thread)

    command = ExitStack()
    command.enter_context(frozen.editing(owner))
    assert run_in(frozen, "touch unsaved").ok
    KeptSandbox.objects.update(lease_expires=timezone.now() - timedelta(seconds=1))
    Sweeper().sweep()
    with pytest.raises(SandboxLost, match="before this change"):
        command.close()
    frozen.add_events([Notice(text="Too late")])
    thread.refresh_from_db()
    assert state_of(thread) == ("none", WORKER_LOST)
    assert (thread.checkpoint.files, thread.unsaved_edits) == (1, True)
    assert not events(thread, "notice") + events(thread, "edited")

    model.will([shell("ls")], [say("Done.")])
    thread = follow_up(thread)
    assert frozen.ended.is_set()
    assert registry.get(thread.pk).launch.files.name != frozen.launch.files.name
    assert NEW_SANDBOX in told(model)
    assert [each.files for each in events(thread, "edited")] == [["unsaved"]]
    assert (thread.checkpoint.files, thread.outcome) == (2, "completed")


def test_a_changed_setup_rebuilds_the_files_with_a_persons_edits(
    owner, viewer, repository, model, start, work, follow_up, look, settings, monkeypatch
):
    setup = Environment.objects.create(repository=repository, setup_script="echo one > ~/made")
    model.will([say("Done.")], [say("Again.")], [shell("cat ~/made mine")], [say("Done.")])
    thread = work(start())
    kept = registry.get(thread.pk)
    with monkeypatch.context() as patch:
        patch.delattr(EnvironmentSetup, "snapshot")  # A warm sandbox needs no search for its setup.
        assert follow_up(thread).status == "completed"
    setup.setup_script = "echo two > ~/made"
    setup.save()
    with kept.editing(owner):
        run_in(kept, "echo kept > mine")
        thread = follow_up(thread)
    assert model.outputs()[-1].endswith("two\nkept\n")
    assert kept.end_reason == ENVIRONMENT_CHANGED

    actions.end_sandbox(owner, thread)
    look()
    setup.setup_script = "echo no such package; false"
    setup.save()
    with pytest.raises(PermissionDenied):
        actions.open_sandbox(viewer, thread)
    actions.open_sandbox(owner, thread)
    after = work(thread)
    assert state_of(thread).reason.endswith("failed:\nno such package")
    assert (after.last_event, after.outcome) == (thread.last_event, thread.outcome)

    setup.setup_script = "true"
    setup.save()
    assert work(actions.try_environment(owner, repository)).status == "completed"
    setup.delete()
    monkeypatch.setattr(settings.CONFIG, "keep_sandbox_minutes", 0)
    model.will([say("Done.")])
    follow_up(thread)
    assert not registry.all()
    with pytest.raises(TreadleError, match="TREADLE_KEEP_SANDBOX_MINUTES is 0"):
        actions.open_sandbox(owner, thread)


def test_scripts_run_again_in_a_kept_sandbox_only_when_they_are_due(
    owner, origin, repository, model, start, work, follow_up
):
    commit(origin, {"requirements.txt": "one\n"})
    scripts = {"setup_script": "cp requirements.txt ~/installed"}
    scripts["resume_script"] = "test -e ~/tried || { touch ~/tried; false; }"
    Environment.objects.create(repository=repository, **scripts)
    model.will([say("One.")], [say("Two.")], [shell("cat ~/installed")], [say("Three.")])
    thread = work(start())
    actions.retry_turn(owner, thread)
    thread = follow_up(work(thread))
    ran = [(each.title, each.outcome) for each in events(thread, "call_finished")]
    assert ran == [("Setup", "ok"), ("Resume script", "failed"), ("Resume script", "ok")]
    restarts = told(model).count(NEW_SANDBOX)
    edit(registry.get(thread.pk), owner, "echo two > requirements.txt", "requirements.txt")
    follow_up(thread)
    assert model.outputs()[-1].endswith("two\n")
    assert told(model).count(NEW_SANDBOX) == restarts + 1


def test_a_sandbox_whose_opening_breaks_off_is_released_and_not_tried_again(
    owner, model, start, work, look, monkeypatch
):
    def fail(*_):
        raise OperationalError("database is locked")

    model.will([say("Done.")])
    thread = work(start())
    actions.end_sandbox(owner, thread)
    look()
    actions.open_sandbox(owner, thread)
    monkeypatch.setattr("webapp.workers.kept.opening.budgets_for", fail)
    with pytest.raises(OperationalError):
        run_turn(str(thread.pk))
    assert not registry.opening  # Or its lease would be renewed for ever.
    KeptSandbox.objects.update(lease_expires=timezone.now() - timedelta(seconds=1))
    Sweeper().sweep()
    assert (state_of(thread).reason, is_requested(thread.pk)) == (WORKER_LOST, False)


def test_a_person_who_opens_or_edits_does_not_wait_behind_other_tasks(
    owner, model, start, work, look, monkeypatch
):
    model.will([say("Done.")])
    thread = work(start())
    actions.end_sandbox(owner, thread)
    look()
    monkeypatch.setattr(Pacer, "has_line", True)
    monkeypatch.setattr(Pacer, "place", lambda _: pytest.fail("It has joined the line."))
    actions.open_sandbox(owner, thread)
    run_turn(str(thread.pk))
    edit(registry.get(thread.pk), owner, "echo 1 > mine", "mine")
    assert [each.files for each in events(thread, "edited")] == [["mine"]]
