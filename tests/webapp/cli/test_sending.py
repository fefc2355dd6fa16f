"""`treadle run --include-changes`, with the command's own functions and whole turns."""

import base64
import os

import pytest
from django.core.files.storage import default_storage

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from tests.support.git import ENV, commit, git, make_repository
from tests.support.kept import run_in
from tests.support.lfs import commit_lfs, pointer
from tests.support.model import API_KEY
from tests.support.submodules import head, pin
from tests.support.threads import error, events
from webapp.api.actions import follow_up, start_task
from webapp.api.bodies import Message, NewTask
from webapp.cli import changes, sending, tasks
from webapp.cli.local import Local
from webapp.cli.local_files import scratch_for
from webapp.files.models import Upload
from webapp.operations.backup import back_up
from webapp.providers.models import Provider
from webapp.repos.source import Source
from webapp.threads import actions
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.forking import fork_thread
from webapp.threads.models import Thread
from webapp.threads.render import transcript
from webapp.workers.kept.registry import registry

LINES = "".join(f"{number}\n" for number in range(1, 30))


class Laptop:
    """A clone of the attached repository, and the command line in it."""

    def __init__(self, root, origin, owner, work):
        self.root, self.backend, self._work = root, Local(owner), work
        self.backend.repository = lambda _: Local(owner).repository(str(origin))

    def start(self, **given):
        self.task = tasks.start(
            self.backend, None, prompt="Go", **{"include_changes": True} | given
        )
        return self.work()

    def follow_up(self, include_changes=True):
        tasks.follow_up(self.backend, self.task, prompt="More", include_changes=include_changes)
        return self.work()

    def work(self):
        threads = Thread.objects.order_by("attempt")
        done = [self._work(each) for each in threads]
        self.task = self.backend.reload(self.task)
        return done if done[1:] else done[0]

    def apply(self):
        changes.apply(self.backend, self.task)

    def edit(self, name, old, new):
        file = self.root / name
        file.write_text(file.read_text().replace(f"\n{old}\n", f"\n{new}\n"))


@pytest.fixture
def clone(origin, tmp_path, monkeypatch):
    commit(origin, {"long": LINES, "old": "moves\n" * 9, "gone": "x\n", ".gitignore": "*.log\n"})
    git(origin, "clone", "-q", ".", str(tmp_path / "clone"))
    monkeypatch.chdir(tmp_path / "clone")
    monkeypatch.setenv("COLUMNS", "500")
    return tmp_path / "clone"


@pytest.fixture
def laptop(clone, origin, owner, provider, repository, work):
    return Laptop(clone, origin, owner, work)


def everything(root):
    found = (each for each in root.rglob("*") if each.is_file() and "treadle" not in each.parts)
    return {each: (each.read_bytes(), each.stat().st_mode) for each in found}


def diff(thread):
    return {each.path: each for each in thread.changed_files()}


def recorded(root):
    """The files that would be sent, and those that are left out."""
    with scratch_for(root) as scratch:
        tree = scratch.work_tree("origin/trunk")
        names = scratch.changed("origin/trunk", tree)
        files = {name: scratch.git("show", f"{tree}:{name}") for name in names}
        return files, sorted(path for paths in scratch.left_out.values() for path in paths)


def test_a_task_starts_from_all_local_work_and_publishes_it(laptop, origin, owner, model, capsys):
    root = laptop.root
    git(root, "switch", "-qc", "never-pushed")
    unpushed = commit(root, {"committed": "1\n"})
    git(root, "mv", "old", "new")
    (root / "gone").unlink()
    (root / "long").chmod(0o755)
    (root / "link").symlink_to("long")
    files = {
        "bin": b"\0\xff",
        "dos é": b"a\r\nb",
        "a.log": b"x",
        ".env": b"KEY=1",
        ".env.example": b"",
    }
    for name, content in files.items():
        (root / name).write_bytes(content)
    moved_on = commit(origin, {"later": "The remote has moved on.\n"})
    before = everything(root)
    model.will([shell("git log -1 --format=%H; git status -s; echo 2 > agent")], [say("Done")])

    thread = laptop.start()

    assert everything(root) == before
    assert "Left out: .env. Such a file may hold secrets." in capsys.readouterr().err
    assert (thread.branch, thread.base_commit) == ("trunk", git(root, "rev-parse", "origin/trunk"))
    assert unpushed in model.outputs()[0]
    assert " D gone" in model.outputs()[0]
    [notice] = [each.text for each in events(thread, "notice") if "local changes" in each.text]
    assert notice.startswith(f"{owner.display_name} sent local changes to .env.example, bin,")
    assert notice in model.texts("user")[-1]
    assert "rebuilt" not in str(model.requests[-1])
    mirror = Source(thread.repository).mirror
    assert mirror.has(moved_on)
    assert not mirror.has(unpushed)
    stored = thread.stored_path(thread.uploads.get().pack_file)
    assert b"PACK" not in default_storage.open(stored).read()

    laptop.backend.publish(laptop.task, "")
    thread = laptop.work()
    branch = laptop.backend.publication(laptop.task).branch
    laptop.apply()
    assert "applied   agent" in capsys.readouterr().out
    git(root, "add", "-A", "--", ".", ":!.env")
    assert git(origin, "rev-parse", f"{branch}^{{tree}}") == git(root, "write-tree")

    fork = fork_thread(owner, thread, thread.turns.earliest("pk").last_event)
    erase_thread(owner, thread)
    assert not Upload.objects.exists()
    assert not default_storage.exists(stored)
    assert "committed" in diff(fork)


def test_follow_ups_send_only_what_is_new_and_overwrite_nothing(laptop, origin, model, capsys):
    laptop.edit("long", 2, "mine")
    (laptop.root / "notes").write_text("first\n")
    model.will([shell("sed -i 's/^mine$/refined/; s/^15$/agent/' long; touch extra")], [say("1")])
    laptop.start()

    (laptop.root / "notes").write_text("second\n")
    laptop.edit("long", 28, "late")
    model.will([shell("cat notes long")], [say("2")])
    laptop.follow_up()
    assert {"second", "refined", "agent", "late"} <= set(model.outputs()[-1].split())

    (laptop.root / "notes").write_text("third\n")
    laptop.apply()
    assert "refined" in (laptop.root / "long").read_text()
    assert (laptop.root / "notes").read_text() == "third\n"

    model.will([shell("sed -i 's/^agent$/newer/' long")], [say("3")])
    capsys.readouterr()
    laptop.follow_up(include_changes=False)
    assert "Your uncommitted changes are not included." in capsys.readouterr().err

    (laptop.root / "extra").unlink()
    pulled = commit(origin, {"upstream": "1\n"})
    git(laptop.root, "pull", "-q")
    model.will([say("4")])
    thread = laptop.follow_up()
    assert "Sent your changes to extra, notes, upstream." in capsys.readouterr().err
    assert (thread.base_commit, sorted(diff(thread))) == (pulled, ["long", "notes"])
    assert b"+newer" in diff(thread)["long"].body

    model.will([say("5")], [say("6")])
    laptop.follow_up(include_changes=False)
    assert "not included" not in capsys.readouterr().err
    git(laptop.root, "stash", "-qu")
    assert laptop.follow_up().checkpoint.tree == thread.checkpoint.tree
    assert "no new changes" in capsys.readouterr().err


def test_work_that_is_set_aside_is_not_undone_but_a_file_that_is_put_back_is(laptop, model, capsys):
    root = laptop.root
    git(root, "switch", "-qc", "topic")
    commit(root, {"committed": "1\n"})
    laptop.edit("long", 2, "mine")
    (root / "notes").write_text("1\n")
    model.will(*[[say("Done")]] * 4)
    everything_sent = sorted(diff(laptop.start()))

    git(root, "switch", "-q", "trunk")
    (root / "more").touch()
    assert sorted(diff(laptop.follow_up())) == sorted([*everything_sent, "more"])

    git(root, "stash", "-q")  # It leaves the untracked files.
    (root / "last").touch()
    assert "long" in diff(laptop.follow_up())
    assert "undoes" not in capsys.readouterr().err

    (root / "notes").unlink()
    assert "notes" not in diff(laptop.follow_up())
    assert "That undoes the earlier changes to notes." in capsys.readouterr().err


def test_a_fork_takes_the_changes_that_were_waiting_and_none_count_as_the_agents(
    laptop, owner, model, work
):
    model.will([shell("touch agent")], [say("1")], [say("2")], [shell("touch forked")], [say("3")])
    thread = laptop.start()
    (laptop.root / "mine").touch()
    tasks.follow_up(laptop.backend, laptop.task, prompt="More", include_changes=True)
    actions.stop_turn(owner, thread)
    stopped = thread.turns.latest("pk").last_event
    actions.retry_turn(owner, thread)
    assert not events(work(thread), "turn_ended")[-1].seen.changed

    fork = fork_thread(owner, thread, stopped)
    erase_thread(owner, thread)
    actions.retry_turn(owner, fork)
    fork = work(fork)
    assert sorted(diff(fork)) == ["agent", "forked", "mine"]
    assert "sent local changes to mine." in model.texts("user")[-1]
    assert events(fork, "turn_ended")[-1].seen.changed


def test_a_conflict_refuses_the_follow_up_until_it_is_resolved_here(laptop, owner, model):
    model.will([shell("sed -i 's/^9$/agent/' long")], [say("1")])
    before = laptop.start().patch()
    laptop.edit("long", 9, "mine")
    (laptop.root / "other").write_text("not lost\n")

    thread = laptop.follow_up()
    assert "conflict with the task's work in long. Run `treadle apply" in error(thread)
    assert (thread.patch(), thread.inbox.count(), len(model.requests)) == (before, 0, 2)
    with pytest.raises(TreadleError, match="Send it again"):
        actions.retry_turn(owner, thread)
    assert "data-no-retry" in transcript.head(thread)

    with pytest.raises(TreadleError, match="Resolve the conflicts"):
        laptop.apply()
    with pytest.raises(TreadleError, match="Conflict markers remain"):
        laptop.follow_up()
    (laptop.root / "long").write_text(LINES.replace("\n9\n", "\nboth\n"))
    model.will([say("2")])
    found = diff(laptop.follow_up())
    assert (sorted(found), b"+both" in found["long"].body) == (["long", "other"], True)


def test_a_running_sandbox_is_patched_unless_that_would_lose_a_file(laptop, model, look):
    model.will([shell("touch server.log")], [say("1")], [say("2")], [say("3")])
    kept = registry.get(laptop.start().pk)
    (laptop.root / "bin").write_bytes(b"\0\1")
    thread = laptop.follow_up()
    assert run_in(kept, "test -e server.log -a -e bin").ok
    assert [each.files for each in events(thread, "edited")] == [["bin"]]
    assert "sent local changes to bin." in model.texts("user")[-1]
    assert not events(thread, "turn_ended")[-1].seen.changed

    (laptop.root / "wanted.log").touch()
    git(laptop.root, "add", "--force", "wanted.log")
    assert sorted(diff(laptop.follow_up())) == ["bin", "wanted.log"]
    assert run_in(registry.get(thread.pk), "test -e wanted.log").ok


@pytest.mark.parametrize("files", [{}, {"a": "1\n"}])
def test_an_attached_checkout_sends_its_uncommitted_work(
    tmp_path, monkeypatch, owner, provider, work, model, files
):
    monkeypatch.chdir(root := make_repository(tmp_path / "own", files))
    if files:
        git(root, "switch", "-q", "--detach")
    for name in ("NAME", "EMAIL"):
        monkeypatch.setenv(f"GIT_AUTHOR_{name}", ENV[f"GIT_AUTHOR_{name}"])
    laptop = Laptop(root, root, owner, work)
    (root / "mine").write_text("1\n")
    model.will([say("1")], [shell("cat mine")], [say("2")])
    assert list(diff(laptop.start())) == ["mine"]
    commit(root, {"mine": "2\n"})
    thread = laptop.follow_up()
    assert (model.outputs()[-1].split()[-1], diff(thread)) == ("2", {})


def test_waiting_changes_outlast_a_restore_unless_the_task_has_zdr(
    laptop, install, model, tmp_path
):
    Provider.objects.update(zdr_approved=True)
    model.will([say("1")], [shell("cat mine")], [say("2")])
    laptop.start(zdr=True)
    (laptop.root / "mine").write_text("restored\n")
    tasks.follow_up(laptop.backend, laptop.task, prompt="More", include_changes=True)
    kept = tasks.start(laptop.backend, None, prompt="Go", include_changes=True)
    back_up(tmp_path / "backup.zip", with_key=True)

    assert install.run("restore", str(tmp_path / "backup.zip")).returncode == 0
    assert install.run("wait", str(kept.id)).stdout == "2\n"
    assert "restored" in model.outputs()[0]


def test_every_attempt_starts_from_a_detached_head(laptop, model):
    git(laptop.root, "switch", "-q", "--detach")
    commit(laptop.root, {"mine": "1\n"})
    model.will([say("1")], [say("2")])
    assert [list(diff(each)) for each in laptop.start(attempts=2)] == [["mine"], ["mine"]]


def test_a_task_never_goes_on_without_its_changes(laptop, owner, model):
    (laptop.root / "config.py").write_text(f"KEY = {API_KEY!r}\n")
    thread = laptop.start()
    assert "refused. config.py holds the secret" in error(thread)
    with pytest.raises(TreadleError, match="still waiting"):
        laptop.follow_up()
    actions.retry_turn(owner, thread)
    assert (laptop.work().checkpoint, model.requests) == (None, [])


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"pack": base64.b64encode(b"junk").decode()}, "unsafe or incomplete"),
        ({"base": "1" * 40}, "The remote lacks the commit 1111111111."),
    ],
)
def test_damaged_changes_from_the_api_are_refused(laptop, owner, repository, work, wrong, reason):
    (laptop.root / "mine").touch()
    parcel = sending.for_new_task(sending.find_checkout(repository.url), "trunk")
    given = parcel.changes.model_dump() | wrong
    thread = start_task(owner, NewTask(prompt="Go", repository=repository.pk, changes=given))
    with pytest.raises(TreadleError, match="during a turn"):
        follow_up(owner, thread, Message(prompt="More", changes=given))
    assert reason in error(work(thread))


def test_the_branch_is_the_one_that_the_work_builds_on(clone, origin):
    checkout = sending.find_checkout(str(origin))
    assert (checkout.own_branch(), checkout.unsent()) == ("trunk", "")
    git(clone, "switch", "-qc", "topic")
    commit(clone, {"a": "1"})
    assert (checkout.own_branch(), checkout.unsent()) == ("", "unpushed commits")
    git(clone, "push", "-q", "origin", "topic")
    (clone / "b").touch()
    assert (checkout.own_branch(), checkout.unsent()) == ("topic", "uncommitted changes")
    assert sending.for_new_task(checkout, "topic").paths == ["b"]
    with pytest.raises(TreadleError, match="git fetch"):
        sending.for_new_task(checkout, "unknown")
    with pytest.raises(TreadleError, match="is not a checkout of"):
        sending.find_checkout("https://forge.example/other/shop")


def test_files_are_recorded_as_git_would_commit_them_but_lfs_files_whole(clone, origin):
    commit_lfs(origin, {"same.bin": b"same", "edited.bin": b"old"})
    git(clone, "pull", "-q")
    git(clone, "config", "core.autocrlf", "true")
    git(clone, "config", "filter.lfs.process", "false")
    files = {"same.bin": b"same", "edited.bin": b"new", "dos": b"a\r\n", ".env": b"1"}
    for name, content in files.items():
        (clone / name).write_bytes(content)
    (clone / "staged.bin").write_bytes(pointer(b"staged").encode())
    git(clone, "-c", "filter.lfs.process=", "add", ".env", "staged.bin")
    (clone / "staged.bin").write_bytes(b"staged")

    sent = {".env": b"1", "dos": b"a\n", "edited.bin": b"new", "staged.bin": b"staged"}
    assert recorded(clone) == (sent, [])


def test_what_cannot_be_sent_is_named(clone, origin):
    library = make_repository(origin.parent / "library", {"lib.txt": "1\n"})
    pin(origin, "lib", library, head(library))
    git(clone, "pull", "-q")
    git(clone, "-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init")
    commit(clone / "lib", {"lib.txt": "2\n"})
    (clone / "lib/lib.txt").write_text("3\n")
    make_repository(clone / "nested", {"a": "1"})
    (clone / "node_modules").mkdir()
    (clone / "node_modules/a.js").touch()
    assert recorded(clone) == ({}, ["lib", "lib", "nested/", "node_modules/"])

    (clone / "video").touch()
    os.truncate(clone / "video", 101 * 1024**2)
    with pytest.raises(TreadleError, match=r"too large to send.* The largest files are video"):
        recorded(clone)
