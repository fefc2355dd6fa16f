"""What a turn's checkpoint holds, what it costs, and what people and the model hear of it."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from agent_worker.sandbox.bubblewrap import Bubblewrap
from agent_worker.scripted.replies import say, shell
from agent_worker.workspace import snapshot
from agent_worker.workspace.touched import Mark
from tests.support import eventually
from tests.support.git import applied, commit, git
from tests.support.model import API_KEY
from tests.support.threads import error, events, meanwhile
from webapp.api import present
from webapp.cli.results import summary
from webapp.lib.storage.blocks import BlockReader
from webapp.threads.actions.forking import fork_thread
from webapp.threads.diffs import changes
from webapp.threads.models import Thread
from webapp.workers.pacing import Pacer
from webapp.workers.upkeep.reclaim import reclaim
from webapp.workers.workspace import checkpoints
from webapp.workers.workspace.backend import get_backend

SIDE_WORK = """git switch -qc idea; echo idea > idea; git add .; git commit -qm Idea
git switch -q trunk; echo aside > aside; git stash -qu"""
PLACEHOLDER = "[secret: API key]"


@pytest.fixture
def task(model, start, work):
    def run(script):
        model.will([shell(script)], [say("Done.")])
        return work(start())

    return run


@pytest.fixture
def more(model, follow_up):
    def run(thread, script):
        model.will([shell(script)], [say("Done.")])
        return follow_up(thread)

    return run


def stored_bytes(settings, thread):
    folder = settings.CONFIG.home / "storage" / thread.stored_path("")
    return sum(each.stat().st_size for each in folder.iterdir())


def notices(thread):
    return " ".join(each.text for each in events(thread, "notice"))


def test_work_only_on_a_branch_or_in_a_stash_is_said_to_be_there_and_outlasts_reclaiming(
    client, owner, model, task, more
):
    thread = task(SIDE_WORK)
    said = "The branch idea has changes that are not in the diff. They are saved with the task."
    assert thread.outcome == "left_out"
    assert said in notices(thread)
    client.force_login(owner)
    assert said in client.get(f"/tasks/{thread.pk}/changes/").text
    [branch, stash] = summary(present.task(thread))["left_out"]
    assert branch == {"kind": "branch", "name": "idea", "saved": True, "message": said}
    assert stash["name"] == "stash@{0}"

    reclaim(get_backend(), 0)
    thread = more(thread, "git merge -q idea; git stash pop -q")
    assert said in model.texts("developer")[-1]
    assert [file.path for file in thread.changed_files()] == ["aside", "idea"]
    assert (thread.outcome, thread.left_out) == ("completed", [])


def test_a_branch_outlasts_the_remote_losing_the_commit_that_it_began_from(origin, task, more):
    git(origin, "switch", "-qc", "theirs")
    commit(origin, {"theirs": "theirs\n"})
    git(origin, "switch", "-q", "trunk")
    thread = task(
        "git switch -qc mine origin/theirs; git commit -qm Mine --allow-empty; git switch -q -"
    )
    git(origin, "branch", "-qD", "theirs")
    git(origin, "reflog", "expire", "--expire=now", "--all")
    git(origin, "gc", "-q", "--prune=now")
    reclaim(get_backend(), 0)
    reclaim(get_backend(), 0)  # The mirror goes after the workspace that borrows from it.
    assert more(thread, "git merge -q mine").patch().endswith(b"+theirs\n")


def test_a_work_tree_in_tmp_and_commits_on_no_branch_are_named_and_kept(task, more):
    thread = task(
        """git worktree add -q --detach /tmp/try; echo tried > /tmp/try/tried
        git switch -q --detach; echo left > left; git add .; git commit -qm Left; git switch -q -"""
    )
    assert [(each.kind, each.saved) for each in thread.left_out] == [
        ("worktree", True),
        ("branch", True),
    ]
    assert more(thread, "true").left_out == thread.left_out
    reclaim(get_backend(), 0)
    thread = more(thread, f"cp /tmp/try/tried .; git merge -q {thread.left_out[1].name}")
    assert [file.path for file in thread.changed_files()] == ["left", "tried"]


def test_a_file_that_is_too_large_is_named_and_the_rest_is_kept(model, task, more, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_BYTES", 1024**2)
    thread = task("echo kept > kept; head -c 1100000 /dev/zero > core")
    assert (thread.status, thread.outcome) == ("completed", "left_out")
    assert [file.path for file in thread.changed_files()] == ["kept"]
    assert "core is not in the diff and is not saved" in notices(thread)
    thread = more(thread, "ls")
    assert "core is not in the diff and is not saved" in model.texts("developer")[-1]

    reclaim(get_backend(), 0)
    thread = more(thread, "ls")
    assert "so they are gone: core." in model.texts("developer")[-1]
    assert "so they are gone: core." in notices(thread)
    assert thread.outcome == "completed"


def test_installed_packages_are_named_without_spoiling_the_outcome(task):
    thread = task("mkdir node_modules; touch node_modules/a.js app.js")
    assert (thread.outcome, thread.checkpoint.files) == ("completed", 1)
    assert "node_modules/ is not in the diff" in notices(thread)


@pytest.mark.parametrize(("script", "launches"), [("true", 1), ("setsid sleep 600 &", 2)])
def test_the_last_save_takes_a_fresh_sandbox_only_to_be_rid_of_background_processes(
    task, monkeypatch, script, launches
):
    get_backend()  # Its probe launches a sandbox too.
    launched, launch = [], Bubblewrap._launch
    monkeypatch.setattr(Bubblewrap, "_launch", lambda box: launched.append(box) or launch(box))
    thread = task(f"echo new > file; {script}")
    assert [file.path for file in thread.changed_files()] == ["file"]
    assert len(launched) == launches


def test_a_turn_stores_what_it_changed(settings, owner, origin, tmp_path, task, more, follow_up):
    # Seeded, since the content decides where the diff is cut into blocks.
    noise = "import random, sys; sys.stdout.buffer.write(random.Random(1).randbytes(1000000))"
    thread = task(f"python3 -c '{noise}' > asset; od asset > text")
    first = stored_bytes(settings, thread)
    for number in range(3):
        thread = more(thread, f"echo {number} >> greet.py; sed -i '{number + 1}0000d' text")
    assert stored_bytes(settings, thread) - first < first / 10

    whole = applied(origin, thread.patch(), tmp_path / "clone")
    assert (whole / "asset").stat().st_size == 1000000
    fork = fork_thread(owner, thread, thread.turn.last_event)
    thread.delete_files()
    assert fork.changed_files()[2].added == (whole / "text").read_bytes().count(b"\n")
    rebuilt = more(fork, "echo 3 >> greet.py")
    again = applied(origin, rebuilt.patch(), tmp_path / "again")
    assert all((again / n).read_bytes() == (whole / n).read_bytes() for n in ("asset", "text"))


def test_a_long_task_starts_its_packs_again(task, more, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_PACKS", 2)
    thread = more(more(task("echo 1 > a"), "echo 2 > b"), "echo 3 > c")
    assert thread.manifest_of(thread.checkpoint).packs == [thread.checkpoint.pack_file]
    reclaim(get_backend(), 0)
    assert more(thread, "cat a b c > d").patch().endswith(b"+1\n+2\n+3\n")


def test_recording_holds_no_large_file_in_memory(task):
    task("touch warm")
    tracemalloc.start()
    try:
        thread = task("head -c 24000000 /dev/urandom > large")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert thread.checkpoint.files == 1
    assert peak < 24000000


def test_one_file_of_the_pane_reads_no_other(task, more, monkeypatch):
    thread = task("for n in {1..30}; do seq $n 50 > f$n; done; mv greet.py hi.py")
    thread = more(thread, "echo more >> f7; mv hi.py hello.py")
    of_turn = changes.shown(changes.of_turn(thread, thread.turn_id).diffs)
    assert [file.diff.path for file in of_turn] == ["f7", "hello.py"]
    [seventh] = [f for f in changes.shown(changes.whole(thread).diffs) if f.diff.path == "f7"]
    read, reads = BlockReader.read, []
    monkeypatch.setattr(BlockReader, "read", lambda *given: reads.append(1) or read(*given))
    assert changes.one_file(thread, None, seventh.id).diff == seventh.diff
    assert len(reads) == 2  # The index, and the file.
    assert all(changes.one_file(thread, thread.turn_id, f.id).diff == f.diff for f in of_turn)
    assert len(reads) < 20


@pytest.mark.parametrize(
    ("script", "path", "result"),
    [
        (f"printf 'a = 2\\nkey = \"{PLACEHOLDER}\"\\n' > c.py", "c.py", 'a = 2\nkey = "{}"\n'),
        (f"rm c.py; echo 'KEY = \"{PLACEHOLDER}\"' > d.py", "d.py", 'KEY = "{}"\n'),
    ],
)
def test_a_placeholder_that_replaced_real_text_is_put_right(
    origin, tmp_path, task, more, script, path, result
):
    commit(origin, {"c.py": f'a = 1\nkey = "{API_KEY}"\n'})
    thread = task(script)
    assert (thread.status, error(thread)) == ("completed", "")
    clone = applied(origin, thread.patch(), tmp_path / "clone")
    assert (clone / path).read_text() == result.format(API_KEY)
    assert f"over the real text in {path}" in notices(thread)
    assert API_KEY not in str(changes.whole(thread))


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (f"echo 'a = \"{PLACEHOLDER}\"' > greet.py", f"greet.py holds {PLACEHOLDER}, which only"),
        (f"printf '\\0{PLACEHOLDER}' > blob", f"blob holds {PLACEHOLDER}, which only"),
        ("cp c.py copy.py", "copy.py holds the secret API key"),
    ],
)
def test_a_placeholder_with_no_original_is_refused_as_a_secret_is(origin, task, script, said):
    commit(origin, {"c.py": f'key = "{API_KEY}"\n'})
    thread = task(script)
    assert (thread.status, thread.patch()) == ("failed", b"")
    assert said in error(thread)


def test_a_file_that_already_spoke_of_a_placeholder_can_be_edited(origin, task):
    commit(origin, {"README": f"It shows as {PLACEHOLDER}.\n"})
    assert task("sed -i 's/It/A key/' README").checkpoint.files == 1


def test_a_name_that_is_not_utf_8_is_kept(origin, tmp_path, task):
    thread = task("touch $'a\\xff'; mkdir -p $'c\\xff/.venv'; touch $'c\\xff/.venv/x'")
    assert (applied(origin, thread.patch(), tmp_path / "clone") / os.fsdecode(b"a\xff")).exists()
    assert '"c\ufffd/.venv/"' in present.task(thread).model_dump_json()


def test_a_checkpoint_is_made_while_the_model_thinks_only_after_a_change(
    model, start, work, monkeypatch
):
    monkeypatch.setattr("webapp.workers.workspace.checkpointer.CHECKPOINT_SECONDS", 0)
    thread, looks, saved = start(), [], []

    class Noting(Mark):
        def move(self, sandbox):
            super().move(sandbox)
            looks.append(True)

        def was_touched(self, sandbox):
            if not (answer := super().was_touched(sandbox)):
                looks.append(False)
            return answer

    def think():
        row = Thread.objects.filter(pk=thread.pk, unsaved_calls=0)
        eventually(lambda: len(looks) > len(saved) and row.exists())
        saved.append(row.values_list("checkpoint__files", flat=True).get())

    monkeypatch.setattr("webapp.workers.workspace.checkpointer.Mark", Noting)
    replies = [shell("ls"), shell("echo 1 > new"), shell("cat new"), say("Done.")]
    model.will(*(meanwhile(think, [each]) for each in replies))
    assert work(thread).status == "completed"
    assert looks == [True, False, True, False]
    assert saved == [None, None, 1, 1]


def test_a_call_does_not_wait_for_a_checkpoint_that_waits_for_other_tasks(
    model, start, work, monkeypatch
):
    pacer = Pacer(1, seconds=60)
    monkeypatch.setattr("webapp.workers.workspace.checkpointer.snapshots", pacer)
    monkeypatch.setattr("webapp.workers.workspace.saving.snapshots", pacer)
    is_taken, may_leave, was_in_line = Event(), Event(), []

    def other_task():
        with pacer.place():
            is_taken.set()
            may_leave.wait(60)

    def leave():
        was_in_line.append(pacer.has_line)
        may_leave.set()

    with ThreadPoolExecutor(1) as other:
        other.submit(other_task)
        is_taken.wait(30)
        model.will(
            [shell("echo 1 > one")],
            meanwhile(lambda: eventually(lambda: pacer.has_line), [shell("echo 2 > two")]),
            meanwhile(leave, [say("Done.")]),
        )
        thread = work(start())
    assert was_in_line == [True]
    assert thread.checkpoint.files == 2
