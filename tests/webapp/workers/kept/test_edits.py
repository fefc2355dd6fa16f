"""What people and left-over processes change in a kept sandbox."""

from contextlib import ExitStack

import pytest

from agent_worker.errors import TreadleError
from agent_worker.files.schemas import FileChanged
from agent_worker.scripted.replies import say, shell
from agent_worker.workspace.touched import Mark
from tests.support import eventually
from tests.support.api import Api
from tests.support.git import commit, git
from tests.support.kept import edit, run_in
from tests.support.model import API_KEY
from tests.support.threads import events, finished, meanwhile
from webapp.environments.models import Environment
from webapp.pulls import actions as pulls
from webapp.pulls.models import checked_commit, publication_of
from webapp.threads import actions
from webapp.threads.actions.forking import fork_thread
from webapp.threads.diffs.changes import turn_choices
from webapp.threads.models import Thread
from webapp.workers.kept.registry import registry
from webapp.workers.publishing.checks import Checks

pytestmark = pytest.mark.usefixtures("look")


def now(thread):
    return Thread.objects.get(pk=thread.pk)


def edits(thread):
    return [each.summary for each in events(now(thread), "edited")]


def changed(thread):
    return [each.path for each in now(thread).changed_files()]


def test_each_change_is_shown_as_its_authors_and_told_to_the_model_once(
    owner, member, model, start, work, follow_up, look, client
):
    model.will([shell("touch agents")], [say("Done.")])
    thread = work(start())
    first_end, kept = thread.last_event, registry.get(thread.pk)
    run_in(kept, "touch generated")
    with pytest.raises(FileChanged), kept.editing(owner, ["generated"]):
        raise FileChanged("The save came too late.")
    edit(kept, member, "touch '<b>é x' ignored.log; rm greet.py")
    edit(kept, member, "true")
    edit(kept, owner, "touch typed built", "typed")
    assert edits(thread) == [
        "A process in the sandbox changed generated.",
        f"{member.display_name} edited <b>é x, greet.py.",
        f"{owner.display_name} edited typed.",
        "A process in the sandbox changed built.",
    ]
    client.force_login(owner)
    assert "<code>&lt;b&gt;é x</code>" in client.get(thread.get_absolute_url()).text
    assert [each.label for each in turn_choices(thread)] == ["Turn 1", "Edits after turn 1"]
    assert changed(fork_thread(owner, thread, first_end)) == ["agents"]
    fork = Thread.objects.get(pk=Api(owner).post(f"tasks/{thread.pk}/fork")["id"])
    assert (changed(fork), fork.model_notices.count()) == (changed(thread), 4)

    def edit_during_the_turn():
        edit(kept, member, "echo 1 > typed", "typed")
        edit(kept, member, "touch either")

    model.will([shell("touch second")], meanwhile(edit_during_the_turn, [shell("touch third")]))
    model.will([say("Done.")], [say("Yes.")])
    thread = follow_up(follow_up(thread))
    assert edits(thread)[4:] == [
        f"{member.display_name} edited typed.",
        f"{member.display_name} or the agent changed either.",
    ]
    notices = [text for text in model.texts("developer") if "these files" in text]
    assert [text.count("these files") for text in notices] == [4, 2]
    assert "<b>" not in notices[0]
    assert [each.label for each in turn_choices(thread)][2:] == ["Turn 2"]

    run_in(kept, "(while :; do date +%N > ticking; done) >/dev/null 2>&1 & touch last; sleep 0.1")
    actions.end_sandbox(owner, thread)
    look()
    assert edits(thread)[-1] == "A process in the sandbox changed last, ticking."
    model.will([shell("ls")], [say("Done.")])
    work(fork_thread(owner, thread, now(thread).last_event))
    follow_up(Thread.objects.latest("created_at"))
    assert {"agents", "either", "last", "third", "typed"} <= set(model.outputs()[-1].split())


def test_done_is_earned_again_after_an_edit_and_no_merge_loses_one(
    owner, origin, repository, model, start, monkeypatch, client
):
    Environment.objects.create(repository=repository, checks="test ! -e broken")
    model.will([shell("touch agents")], [say("Done.")])
    thread = finished(start())
    kept = registry.get(thread.pk)
    assert (thread.outcome, thread.checks) == ("completed", "passed")
    edit(kept, owner, "touch broken")
    thread = now(thread)
    assert (thread.outcome, thread.checks, checked_commit(thread)) == ("untested", "none", None)
    assert fork_thread(owner, thread, thread.last_event).outcome == "untested"
    client.force_login(owner)
    assert "edited since the checks ran" in client.get(thread.get_absolute_url()).text
    edit(kept, owner, "rm broken")
    assert now(thread).outcome == "completed"

    run_checks = Checks.run

    def edit_during_the_checks(*arguments):
        edit(kept, owner, "touch late", "late")
        run_checks(*arguments)

    with monkeypatch.context() as patch, kept.editing(owner):
        patch.setattr(Checks, "run", edit_during_the_checks)
        run_in(kept, "touch early")
        pulls.publish(owner, thread)
        thread = finished(thread)
    branch = publication_of(thread).branch
    pushed = set(git(origin, "ls-tree", "--name-only", branch).split())
    assert pushed & {"early", "late"} == {"early"}
    assert (thread.outcome, thread.checks) == ("unpublished", "none")
    pulls.run_checks(owner, thread)
    thread = finished(thread)
    assert (thread.outcome, thread.checks) == ("unpublished", "passed")

    commit(origin, {"theirs": "x\n"})
    run_in(kept, "touch unnoticed")
    pulls.update_from_base(owner, thread)
    thread = finished(thread)
    assert "merged" in kept.end_reason
    assert {"theirs", "late", "unnoticed"} <= set(
        git(origin, "ls-tree", "--name-only", branch).split()
    )
    assert thread.outcome == "completed"


def test_a_left_over_process_does_not_undo_done_but_an_unfinished_turn_keeps_its_work(
    owner, model, start, work, follow_up, look
):
    def write_and_end(name):
        run_in(registry.get(thread.pk), f"touch {name}")
        actions.end_sandbox(owner, thread)
        look()

    model.will([shell("touch agents")], [say("Done.")])
    thread = work(start())
    pulls.publish(owner, thread)
    thread = finished(thread)
    write_and_end("server.out")
    assert (now(thread).outcome, changed(thread)) == ("completed", ["agents"])
    assert "changed server.out. That is not in" in events(now(thread), "notice")[-1].text

    actions.change_rules(owner, thread, policy="untrusted")
    model.will([shell("true > never")])
    assert follow_up(thread).status == "waiting"
    write_and_end("built")
    assert changed(thread) == ["agents", "built", "server.out"]


def test_an_edit_that_cannot_be_saved_holds_the_task_back_until_it_is_mended(
    owner, model, start, work
):
    model.will([shell("touch agents")], [say("Done.")])
    thread = work(start())
    kept = registry.get(thread.pk)
    with pytest.raises(TreadleError, match="not saved") as refused:
        edit(kept, owner, f"echo {API_KEY} > leak; touch fine")
    assert API_KEY not in str(refused.value)
    assert (now(thread).outcome, changed(thread)) == ("left_out", ["agents"])
    with pytest.raises(TreadleError, match="not saved yet"):
        pulls.publish(owner, thread)
    edit(kept, owner, "rm leak")
    assert (now(thread).outcome, changed(thread)) == ("completed", ["agents", "fine"])
    assert len(events(now(thread), "notice")) == 1


def test_what_is_typed_before_the_first_request_is_saved_while_the_agent_only_reads(
    owner, model, start, work, look, monkeypatch
):
    monkeypatch.setattr("webapp.workers.workspace.checkpointer.CHECKPOINT_SECONDS", 0)
    thread, looks, saved = start(), [], []

    class TypingFirst(Mark):
        def move(self, sandbox):
            if not looks:
                kept = registry.get(thread.pk)
                terminal.enter_context(kept.editing(owner))
                run_in(kept, "echo 1 > mine; sleep 0.05")
            looks.append(super().move(sandbox))

    def think():
        row = Thread.objects.filter(pk=thread.pk, unsaved_calls=0)
        eventually(lambda: len(looks) > len(saved) and row.exists())
        saved.append(row.values_list("checkpoint__files", flat=True).get())

    monkeypatch.setattr("webapp.workers.workspace.checkpointer.Mark", TypingFirst)
    model.will(meanwhile(think, [shell("ls")]), meanwhile(think, [say("Done.")]))
    with ExitStack() as terminal:
        assert work(thread).status == "completed"
    assert saved[-1] == 1
