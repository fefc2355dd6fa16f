"""On a disk that really fills up, a write is whole or names the full disk, and works later."""

import random
import shutil

import pytest

from agent_worker.environment import snapshot as setup
from agent_worker.errors import DiskFull
from agent_worker.lib.files import write_atomically
from agent_worker.lib.stop import Stop
from agent_worker.sandbox.protocol import Command
from agent_worker.workspace.checkout import require, run_guest
from agent_worker.workspace.git import GitError
from agent_worker.workspace.git import git as host_git
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.remote import Remote
from tests.support.disks import fill, free, run_on_small_disk
from tests.support.git import commit, git, make_repository
from tests.support.workspaces import Bench

KB = 1024


def checkpoints(disk):
    origin = make_repository(disk.parent / "origin", {"a": "a\n"})
    with Bench(disk, origin) as bench:
        bench.bash("git switch -qc side; echo b > b; git add b; git commit -qm B; git switch -q -")
        bench.bash("head -c 300K /dev/urandom > large; echo small > small")
        for room in (0, 8, 100, 400):  # For nothing, the index, the small file, and not the pack.
            fill(disk, leaving=room * KB)
            with pytest.raises(DiskFull):
                bench.state()
            free(disk)
        assert bench.changed().keys() == {"large", "small"}

        # Room comes back in mid-snapshot, as when another task ends, just after a file has failed.
        bench.bash("head -c 300K /dev/urandom | tee large > ~/spare; echo more > small")
        bench.bash("echo 'small filter=free' > .git/info/attributes")
        bench.bash("git config filter.free.clean 'rm -f ~/spare; cat'")
        fill(disk, leaving=100 * KB)
        with pytest.raises(DiskFull):
            bench.state()
        assert shutil.disk_usage(disk).free > 50 * KB
        free(disk)
        assert bench.left_out() == [("branch", "side", "", True)]


def fetches(disk):
    origin = make_repository(disk.parent / "origin", {"a": "a\n"})
    mirror, remote = Mirror(disk / "mirror"), Remote(str(origin), disk.parent / "hosts")
    mirror.update(remote, Stop())
    tip = commit(origin, {"large": random.randbytes(300 * KB)})
    fill(disk, leaving=100 * KB)
    with pytest.raises(DiskFull):
        mirror.fetch_commit(remote, tip, Stop())
    assert not mirror.has(tip)
    free(disk)
    mirror.fetch_commit(remote, tip, Stop())
    git(mirror.path, "fsck")

    other, cut = Mirror(disk / "other"), f"{git(origin, 'rev-parse', 'HEAD~')}\n"
    with mirror.pack(cut.strip(), []) as pack:
        other.restore(pack, cut, Stop())
    with mirror.pack(tip, []) as pack:
        fill(disk)
        with pytest.raises(OSError, match="No space"):
            other.restore(pack, tip, Stop())
        assert (other.shallow(), other.has(tip)) == (cut, False)
        free(disk)
        fill(disk, leaving=100 * KB)
        with pytest.raises(DiskFull):
            other.restore(pack, "", Stop())
    assert not list(other.objects.glob("*/tmp_*"))


def edits(disk):
    before = "old\n" * 4 * KB
    (key := disk / "key").write_text(before)
    with Bench(disk, make_repository(disk.parent / "origin", {"a": before})) as bench:
        bench.bash("true")
        fill(disk)
        with pytest.raises(OSError, match="No space"):
            write_atomically(key, "new")
        with pytest.raises(DiskFull):
            require(run_guest(bench, "replace", {"replacements": [["a", "old", "longer"]]}), "")
        patch = f"*** Begin Patch\n*** Update File: a\n@@\n+{before[:3] * 4 * KB}\n*** End Patch"
        said = bench.run(Command(["apply_patch", patch], 60)).head
        assert said == b"No file was changed. Writing: No space left on device.\n"
        with pytest.raises(DiskFull), setup.as_setup_output(bench, protect=True):
            pytest.fail("The script would run with nothing to protect the task's files.")
        assert bench.bash("cat a") == key.read_text() == before
        assert not list(disk.glob(".key*"))


@pytest.mark.parametrize("writes", [checkpoints, fetches, edits])
def test_nothing_half_written_passes_for_whole(writes, tmp_path):
    run_on_small_disk(writes, tmp_path / "disk")


@pytest.mark.parametrize("command", ["ls-remote", "fetch", "push"])
def test_the_full_disk_of_an_ssh_server_is_not_taken_for_ours(command, tmp_path):
    folder = make_repository(tmp_path / "repository", {"a": "1"})
    # It stands in for ssh, which passes on what the server prints with nothing in front.
    ssh = "echo 'sh: cannot create temp file: No space left on device' >&2; false"
    env = {"GIT_SSH_COMMAND": ssh, "GIT_SSH_VARIANT": "ssh", "GIT_ALLOW_PROTOCOL": "ssh"}
    with pytest.raises(GitError, match="No space left"):
        host_git(folder, command, "ssh://127.0.0.1/a", "HEAD", env=env)
