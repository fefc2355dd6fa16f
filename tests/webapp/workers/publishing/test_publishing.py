"""On a remote with no forge: all that is git's."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from agent_worker.workspace.diff import split_patch
from agent_worker.workspace.paths import CI_FILES, protected
from agent_worker.workspace.remote import Remote
from tests.support import lfs
from tests.support.git import commit, git, make_repository
from tests.support.threads import error, events, finished, meanwhile
from webapp.environments.models import Environment
from webapp.pulls import actions
from webapp.pulls.models import publication_of
from webapp.repos.actions import attach_repository
from webapp.threads.actions import retry_turn, send_message, start_thread
from webapp.threads.models import Thread
from webapp.workers.claiming import run_turn
from webapp.workers.publishing import committing
from webapp.workers.turn.lease import LeaseLost
from webapp.workers.upkeep.sweeper import Sweeper


@pytest.fixture
def task(model, start):
    def run(script):
        model.will([shell(script)], [say("Done.")])
        return finished(start("Greet @ann, fixes #1"))

    return run


@pytest.fixture
def publish(owner):
    def run(thread, **options):
        actions.publish(owner, thread, **options)
        return finished(thread)

    return run


@pytest.fixture
def more(owner, model):
    def run(thread, *scripts):
        for script in scripts:
            model.will([shell(script)], [say("Done.")])
        send_message(owner, thread, "Also this")
        return finished(thread)

    return run


@pytest.fixture
def push_as_colleague(origin):
    def run(thread, files, merge=False):
        git(origin, "switch", "-q", branch(thread))
        if merge:
            git(origin, "merge", "-q", "--no-edit", "trunk")
        made = commit(origin, files)
        git(origin, "switch", "-q", "trunk")
        return made

    return run


def branch(thread):
    return publication_of(thread).branch


def changed(thread):
    return [file.path for file in split_patch(thread.patch())]


def test_one_click_pushes_the_checked_commit_to_a_branch_of_its_own(
    origin, repository, task, publish
):
    Environment.objects.create(repository=repository, checks="git rev-parse HEAD")
    trunk = git(origin, "rev-parse", "trunk")
    thread = task(r"printf '\0\1' > 'é \"x.png'; git commit -qam junk; rm greet.py")
    assert git(origin, "branch", "--list", "treadle/*") == ""
    thread = publish(publish(thread))
    assert git(origin, "rev-parse", branch(thread)) == thread.commits.get().results[0].tail
    assert git(origin, "rev-parse", f"{branch(thread)}^", "trunk").split() == [trunk, trunk]
    assert git(origin, "ls-tree", "-z", "--name-only", branch(thread)) == '.gitignore\0é \\"x.png\0'
    message = git(origin, "log", "-1", "--format=%B", branch(thread))
    assert message.endswith("Co-authored-by: owner <owner@example.test>")
    assert "@ann" not in message
    assert "#1" not in message


def test_follow_ups_add_commits(origin, task, publish, more):
    thread = more(more(publish(task("touch a")), "touch b"), "true")
    assert git(origin, "log", "--format=%s", f"trunk..{branch(thread)}").split("\n")[:-1] == [
        "Also this"
    ]
    assert changed(thread) == ["a", "b"]


def test_a_colleagues_commits_are_taken_in_first(
    origin, model, task, publish, more, push_as_colleague
):
    thread = publish(task("touch a"))
    commit(origin, {"upstream": "1"})
    theirs = push_as_colleague(thread, {"theirs": "kept\n"}, merge=True)
    thread = more(thread, "cat theirs upstream > b")
    assert git(origin, "rev-parse", f"{branch(thread)}^") == theirs
    assert git(origin, "show", f"{branch(thread)}:b") == "kept\n1"
    assert changed(thread) == ["a", "b", "theirs"]
    assert "what others pushed" in model.texts("developer")[-1]


def test_a_conflict_with_a_push_during_the_turn_goes_to_the_agent(
    owner, origin, model, task, publish, push_as_colleague
):
    thread = publish(task("echo one > a"))
    model.will(
        [shell("echo ours > a")],
        meanwhile(lambda: push_as_colleague(thread, {"a": "theirs\n"}), [say("Done.")]),
        [shell("cat a; echo both > a")],
        [say("Resolved.")],
    )
    send_message(owner, thread, "More")
    thread = finished(thread)
    assert "<<<<<<< this-task\nours\n=======\ntheirs\n" in model.outputs()[-1]
    assert git(origin, "show", f"{branch(thread)}^:a", f"{branch(thread)}:a") == "theirs\nboth"


def test_update_from_base_merges_and_pushes_no_conflict_marker(
    owner, origin, model, task, publish, more
):
    thread = publish(task("echo ours > greet.py"))
    before = git(origin, "rev-parse", branch(thread))
    trunk = commit(origin, {"greet.py": "theirs\n", "other": ""})
    model.will([say("I could not.")])
    actions.update_from_base(owner, thread)
    thread = finished(thread)
    assert "these files conflict: greet.py" in model.texts("user")[-1]
    assert "Conflicts remain in greet.py" in publication_of(thread).reason
    thread = more(thread, "echo both > greet.py")
    assert git(origin, "log", "-1", "--format=%P", branch(thread)).split() == [before, trunk]
    assert (changed(thread), publication_of(thread).reason) == (["greet.py"], "")


def test_update_from_base_without_conflicts_asks_no_model(owner, origin, task):
    thread = task("touch a")
    trunk = commit(origin, {"other": ""})
    actions.update_from_base(owner, thread)
    thread = finished(thread)
    assert (thread.status, thread.base_commit, changed(thread)) == ("completed", trunk, ["a"])


def test_after_a_merge_a_follow_up_starts_a_new_branch(origin, task, publish, more):
    thread = publish(task("touch a"))
    first = branch(thread)
    git(origin, "merge", "-q", "--no-ff", "--no-edit", first)
    thread = publish(more(thread, "touch b"))
    assert branch(thread) == f"{first}-2"
    assert git(origin, "rev-parse", f"{branch(thread)}^") == git(origin, "rev-parse", "trunk")
    assert changed(thread) == ["b"]


def test_protected_paths_wait_for_a_person_each_time_they_change(
    origin, viewer, task, publish, more
):
    thread = publish(task("mkdir -p .github/workflows; echo 1 > .github/workflows/ci.yml"))
    held = publication_of(thread)
    assert ".github/workflows/ci.yml" in held.reason
    assert git(origin, "branch", "--list", "treadle/*") == ""
    with pytest.raises(PermissionDenied):
        actions.publish(viewer, thread, held.held)
    thread = more(publish(thread, approve=held.held), "touch b")
    pushed = git(origin, "rev-parse", branch(thread))
    assert git(origin, "rev-list", "--count", f"trunk..{pushed}") == "2"
    thread = more(thread, "echo 2 > .github/workflows/ci.yml")
    assert git(origin, "rev-parse", branch(thread)) == pushed
    with pytest.raises(TreadleError, match="have changed since"):
        publish(thread, approve=held.held)


def test_a_refused_push_keeps_the_diff_says_why_and_can_be_retried(owner, origin, task, publish):
    hook = origin / ".git/hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho Frozen for the release; exit 1\n")
    hook.chmod(0o755)
    thread = publish(task("touch a"))
    assert (thread.status, changed(thread)) == ("failed", ["a"])
    assert "Frozen for the release" in error(thread)
    hook.unlink()
    retry_turn(owner, thread)
    thread = finished(thread)
    assert git(origin, "rev-parse", branch(thread)) == thread.commits.get().sha
    assert not publication_of(thread).reason


def test_a_worker_that_dies_after_its_push_doubles_nothing(owner, origin, task, monkeypatch):
    def die(*_):
        raise LeaseLost

    thread = task("touch a")
    actions.publish(owner, thread)
    with monkeypatch.context() as patch:
        patch.setattr(committing, "record_push", die)
        run_turn(str(thread.pk))
    Thread.objects.update(lease_expires=timezone.now() - timedelta(seconds=1))
    Sweeper().sweep()
    thread = finished(thread)
    assert git(origin, "rev-list", f"trunk..{branch(thread)}") == thread.commits.get().sha
    assert sum("Pushed" in notice.text for notice in events(thread, "notice")) == 1


def test_changed_lfs_files_stay_in_lfs(origin, task, publish, more):
    lfs.commit_lfs(origin, {"a.bin": b"old"})
    thread = more(publish(task("printf new > a.bin; printf more > b.bin")), "touch c")
    for name, content in (("a.bin", b"new"), ("b.bin", b"more")):
        assert git(origin, "show", f"{branch(thread)}:{name}") == lfs.pointer(content).strip()
        assert lfs.stored(origin, lfs.oid(content)).read_bytes() == content


def test_an_empty_repository_gets_a_first_commit_and_follow_ups(
    owner, team, provider, model, publish, more, tmp_path
):
    empty = make_repository(tmp_path / "empty", {})
    repository = attach_repository(owner, team, str(empty))
    model.will([shell("touch a")], [say("Done.")])
    thread = publish(finished(start_thread(owner, repository, provider.models.first(), "Begin")))
    assert git(empty, "log", "--format=%s|%P", branch(thread)) == "Begin|"
    thread = more(thread, "touch b")
    assert git(empty, "ls-tree", "--name-only", branch(thread)).split() == ["a", "b"]
    assert repository.remote().listing().resolve("") == ("main", "")


def test_a_colleagues_change_to_an_lfs_file_that_the_task_pushed_is_no_conflict(
    origin, model, task, publish, more, push_as_colleague
):
    lfs.commit_lfs(origin, {"a.bin": b"old"})
    thread = publish(task("printf ours > a.bin; printf kept > b.bin"))
    lfs.stored(origin, lfs.oid(b"theirs")).parent.mkdir(parents=True)
    lfs.stored(origin, lfs.oid(b"theirs")).write_bytes(b"theirs")
    push_as_colleague(thread, {"a.bin": lfs.pointer(b"theirs")})
    thread = more(thread, "cat a.bin b.bin > c")
    assert git(origin, "show", f"{branch(thread)}:c") == "theirskept"
    assert git(origin, "diff", "--name-only", f"{branch(thread)}^", branch(thread)) == "c"


def test_a_frozen_workers_push_that_lands_during_a_later_one_is_no_conflict(
    owner, origin, task, publish, more, monkeypatch
):
    thread, push, held_up = publish(task("echo 1 > a")), Remote.push, []

    def push_late(remote, folder, commit, name, stop):
        if not held_up:
            held_up.append(commit)
            push(remote, folder, commit, "on-its-way", stop)
            raise TreadleError("No answer.")
        if git(origin, "branch", "--list", "on-its-way"):
            git(origin, "branch", "-M", "on-its-way", name)
        push(remote, folder, commit, name, stop)

    monkeypatch.setattr(Remote, "push", push_late)
    thread = more(more(thread, "echo 2 > a"), "echo 3 > a")
    assert git(origin, "rev-parse", f"{branch(thread)}^") == held_up[0]
    assert git(origin, "show", f"{branch(thread)}:a") == "3"


def test_a_merge_cannot_quietly_undo_the_bases_protected_change(
    owner, origin, model, task, publish
):
    thread = publish(task("echo ours > greet.py"))
    commit(origin, {"greet.py": "theirs\n", "CODEOWNERS": "* @ann\n", "Jenkinsfile": ""})
    model.will([shell("echo both > greet.py; rm CODEOWNERS")], [say("Resolved.")])
    actions.update_from_base(owner, thread)
    assert publication_of(finished(thread)).reason.endswith("approval: CODEOWNERS.")


def test_protected_paths_hold_in_any_case_and_as_links():
    files = [".GitHub/Workflows/a.yml", ".github/workflows/a\nb.yml", "docs/codeowners"]
    links = [".github", ".gitea/workflows"]
    harmless = [".git-hooks", ".github/README.md"]
    found = protected([*CI_FILES, "CODEOWNERS"], files + links + harmless, links + harmless)
    assert found == sorted(files + links)


def test_a_revert_to_no_change_can_be_retried_and_a_failure_strands_no_message(
    owner, origin, model, task, publish, more
):
    thread = publish(task("touch a"))
    hook = origin / ".git/hooks/pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    thread = more(thread, "rm a")
    model.will([say("Because.")])
    actions.publish(owner, thread)
    send_message(owner, thread, "Why?")
    thread = finished(thread)
    assert events(thread, "agent_message")[-1].text == "Because."
    hook.unlink()
    assert git(origin, "diff", "trunk", branch(publish(thread))) == ""
