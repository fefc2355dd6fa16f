"""The cheap look that lets a checkpoint be skipped."""

from agent_worker.sandbox.protocol import Command
from agent_worker.workspace import touched
from agent_worker.workspace.touched import Mark
from tests.support import eventually

CHANGES = [
    "echo 2 > deep/file; touch -d 2001-01-01 deep/file",
    "chmod +x deep/file",
    "mv deep/file deep/other",
    "git commit -qm First --allow-empty",
    "rm deep/other",
]


def test_every_change_is_noticed_and_reading_is_not(sandbox):
    mark = Mark()

    def was_touched(sandbox):
        answer = mark.was_touched(sandbox)
        if answer:
            mark.move(sandbox)
        return answer

    def run(script):
        assert sandbox.run(Command(["bash", "-ec", script], 30)).ok

    def settle():
        eventually(lambda: not was_touched(sandbox))

    run("git init -q; mkdir deep; echo 1 > deep/file")
    assert was_touched(sandbox)
    settle()
    run("grep -r 1 .; echo aside > /tmp/aside")
    assert not was_touched(sandbox)
    for script in CHANGES:
        run(script)
        assert was_touched(sandbox), script
        settle()

    # What it cannot see in full always counts as touched.
    unseen = {
        "git worktree add -q /tmp/linked": "rm -r .git/worktrees",
        "mv .git /tmp/git; ln -s /tmp/git .git": "rm .git; mv /tmp/git .git",
        "mv .git /tmp/git": "mv /tmp/git .git",
        "chmod 0 deep": "chmod 755 deep",
        f"seq {touched.MAX_ENTRIES} | xargs touch": "true",
    }
    for script, undo in unseen.items():
        settle()
        run(f"{script}; sleep 0.05")
        assert was_touched(sandbox)
        assert was_touched(sandbox), script
        run(undo)
