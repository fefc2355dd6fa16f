"""A sandbox's limits hold in a container, and under bubblewrap with a cgroup and without."""

import os
import re
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from agent_worker.sandbox import cgroups
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.bubblewrap import BubblewrapBackend
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.limits import SAMPLED_DISK, SAMPLED_MEMORY, Limits
from agent_worker.sandbox.protocol import STATE, Command, SandboxLost
from tests.support import ROOT, engines, eventually, missing

SMALL = Limits(memory_mb=100, cpus=1, processes=64, disk_mb=40)
PRELUDE = """
import ctypes, mmap, os, sys, time
MB = 2**20
def fill(file, megabytes):
    for _ in range(megabytes):
        file.write(bytes(MB))
    return file
def segment(megabytes):
    libc = ctypes.CDLL(None)
    libc.shmat.restype = ctypes.c_void_p
    address = libc.shmat(libc.shmget(0, megabytes * MB, 0o600), None, 0)
    ctypes.memset(address, 1, megabytes * MB)
    libc.shmdt(ctypes.c_void_p(address))
"""
on_bubblewrap = pytest.mark.parametrize("backend", ["cgroup", "sampled"], indirect=True)
with_cgroup = pytest.mark.parametrize("backend", ["cgroup"], indirect=True)


@pytest.fixture
def limits():
    return SMALL


@pytest.fixture(params=["cgroup", "sampled", "container"])
def backend(request, limits, tmp_path, monkeypatch):
    if request.param == "container":
        return engines.container_backend(request.getfixturevalue("podman"), limits)
    if request.param == "sampled":
        monkeypatch.setattr(cgroups, "parents", dict)
    elif "memory" not in cgroups.parents():
        missing("the right to make a cgroup")
    return BubblewrapBackend(tmp_path, limits=limits)


@pytest.fixture
def sandbox(backend):
    with closing(backend.sandbox(Spec("task-1"), Egress())) as made:
        yield made


def run(sandbox, script, **options):
    return sandbox.run(Command(["bash", "-c", script], 60, **options))


def python(sandbox, code):
    return sandbox.run(Command(["python3", "-c", PRELUDE + code], 60))


def own_cgroups(pid):
    return [each for p in set(cgroups.parents().values()) for each in p.glob(f"treadle-{pid}-*")]


def test_too_much_memory_kills_the_command_and_says_so(sandbox):
    finished = python(sandbox, "x = b'x' * 200 * MB; time.sleep(50)")
    assert finished.exit_code == 137
    assert "memory limit of 100 MB" in finished.limits[0]
    assert run(sandbox, "true").limits == ()


@on_bubblewrap
@pytest.mark.parametrize(
    "code",
    [
        "kept = fill(open(os.memfd_create('big'), 'wb'), 150)",
        "kept = fill(mmap.mmap(-1, 150 * MB), 150)",
        "for _ in range(15): segment(10)",
        "fill(open('/tmp/a', 'wb'), 22); fill(open('/dev/shm/a', 'wb'), 22); x = b'x' * 70 * MB",
        "kept = fill(open('/tmp/a', 'wb'), 22); os.remove('/tmp/a'); x = b'x' * 85 * MB",
    ],
    ids=["memfd", "shared mapping", "System V", "files in memory", "deleted file in /tmp"],
)
def test_memory_counts_wherever_it_is_held(sandbox, code):
    """Where the first process is the largest, or no kill frees enough, the sandbox ends."""
    try:
        finished = python(sandbox, f"{code}\ntime.sleep(50)")
        assert finished.exit_code == 137
        said = finished.limits[0]
    except SandboxLost as error:
        said = str(error)
    assert "memory limit of 100 MB" in said
    with suppress(SandboxLost):
        run(sandbox, "ipcrm -a; rm -f /tmp/a /dev/shm/a")
    assert python(sandbox, "x = b'x' * 50 * MB").ok


def test_a_sandbox_that_is_filled_by_a_small_program_says_why_it_ended(sandbox):
    with pytest.raises(SandboxLost, match="memory limit of 100 MB"):
        python(sandbox, "for _ in range(150): segment(1)\ntime.sleep(50)")


@on_bubblewrap
def test_memory_that_is_shared_counts_once(sandbox):
    code = """
file = fill(open(os.memfd_create('shared'), 'r+b', 0), 35)
view, private = mmap.mmap(file.fileno(), 0), b'x' * 15 * MB
os.fork(), os.fork()
view.find(b'read all of it')
time.sleep(1)
"""
    finished = python(sandbox, code)
    assert (finished.exit_code, finished.limits) == (0, ())


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_a_folder_in_memory_holds_a_quarter_of_the_limit_and_says_so(sandbox, folder):
    finished = run(sandbox, f"head -c 300M /dev/zero > {folder}/big")
    assert b"No space left" in finished.head
    assert "Each holds 25 MB" in finished.limits[0]
    assert run(sandbox, f"rm {folder}/big").limits == ()


def test_too_many_processes_are_refused_and_that_is_said(sandbox):
    code = "import subprocess as s; [s.Popen(['sleep', '50']) for _ in range(100)]"
    finished = python(sandbox, code)
    assert b"BlockingIOError" in finished.head
    assert "limit of 64 processes" in finished.limits[0]


def test_too_much_disk_kills_the_command_and_leaves_room_to_clean_up(sandbox):
    finished = run(sandbox, "for n in {1..30}; do head -c 10M /dev/zero > big$n; sleep 0.2; done")
    assert finished.exit_code == 137
    assert "disk limit of 40 MB" in finished.limits[0]
    assert run(sandbox, "sleep 0.6; rm big*").ok


def test_a_deleted_file_counts_while_it_is_open(sandbox):
    grow = "for n in {1..30}; do head -c 10M /dev/zero >&3; sleep 0.2; done"
    finished = run(sandbox, f"exec 3> big; rm big; {grow}")
    assert finished.exit_code == 137
    assert "disk limit of 40 MB" in finished.limits[0]


@on_bubblewrap
def test_a_write_that_is_over_before_the_sample_is_told_by_a_later_command(sandbox):
    def told():
        # More each time, as others on this disk may have freed as much as was written.
        finished = run(sandbox, "fallocate -l 45M $(mktemp -p .)")
        run(sandbox, "sleep 1", exempt=True)
        return finished.limits + run(sandbox, "true").limits

    assert "disk limit of 40 MB" in (told() or told() or told())[0]


def test_treadles_own_programs_go_on_past_the_disk_limit(sandbox):
    assert run(sandbox, "fallocate -l 45M big", exempt=True).ok
    agents = sandbox.start(Command(["sleep", "60"], 0))
    pipe = sandbox.serve(["cat"], {}, exempt=True)

    def copy_until_the_limit_strikes():
        assert run(sandbox, f"head -c 9M big >> {STATE}/copy; sleep 0.5", exempt=True).ok
        return agents.collect(0.1, None, None).exit_code == 137

    eventually(copy_until_the_limit_strikes, 15)
    pipe.sendall(b"alive")
    assert pipe.recv(5) == b"alive"


def test_commands_get_no_more_cpus_than_the_limit(sandbox):
    quota = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null"
    assert run(sandbox, f"{quota}; nproc").head.split()[0] in (b"100000", b"1")


@pytest.mark.parametrize("limits", [Limits(cpu_weight=2)])
@pytest.mark.parametrize("backend", ["cgroup", "container"], indirect=True)
def test_a_sandbox_has_the_cpu_weight_that_it_is_given(sandbox):
    sandbox.start(Command(["sleep", marker := f"60.{os.getpid()}"], 60))
    (command,) = eventually(
        lambda: [
            p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", marker]
        ]
    )
    groups = Path(f"/proc/{command.pid}/cgroup").read_text()
    if v1 := re.search(r"[:,]cpu(?:,\w+)?:(.*)", groups):
        assert Path(f"{cgroups.ROOT}/cpu{v1[1]}/cpu.shares").read_text() == "20\n"
    else:  # Engines turn 20 shares into a weight of 1, or of 6 on a logarithmic scale.
        assert int(Path(f"{cgroups.ROOT}{groups[3:].strip()}/cpu.weight").read_text()) <= 6


def test_a_command_is_the_first_that_the_kernel_kills_on_a_host_without_memory(sandbox):
    assert run(sandbox, "cat /proc/self/oom_score_adj").head == b"1000\n"


SHARE_A_SMALL_HOST = """
import sys
from pathlib import Path
Path(sys.argv[1]).write_text("0")
from agent_worker.sandbox.bubblewrap import Bubblewrap
from agent_worker.sandbox.layout import Layout
from agent_worker.sandbox.protocol import Command
held = b"x" * 150 * 2**20
with Bubblewrap(Layout(Path(sys.argv[2]))) as sandbox:
    print(sandbox.run(Command(["python3", "-c", "b'x' * 120 * 2**20"], 60)).exit_code)
"""


def test_a_server_outlives_a_smaller_command_when_their_memory_runs_out(tmp_path):
    host = cgroups.Cgroup.create(Limits(memory_mb=250))
    try:
        if not (folder := host.folders.get("memory")):
            missing("the right to make a cgroup")
        argv = [sys.executable, "-c", SHARE_A_SMALL_HOST, folder / "cgroup.procs", tmp_path]
        done = subprocess.run(argv, capture_output=True, text=True, cwd=ROOT)
    finally:
        host.remove()
    assert (done.returncode, done.stdout) == (0, "137\n"), done.stderr


FILL_THE_HOST = """
import shutil, sys
from pathlib import Path
from agent_worker.sandbox.bubblewrap import Bubblewrap
from agent_worker.sandbox.layout import Layout
from agent_worker.sandbox.protocol import Command
folder = Path(sys.argv[1])
with Bubblewrap(Layout(folder / "idle")) as idle, Bubblewrap(Layout(folder / "busy")) as busy:
    bystander = idle.start(Command(["sleep", "60"], 0))
    script = "head -c 170M /dev/zero > a; while head -c 1M /dev/zero >> a; do sleep 0.1; done"
    print(*busy.run(Command(["bash", "-c", script], 60)).limits)
    print(shutil.disk_usage(folder).free > 0, bystander.collect(0.5, None, None).ended)
"""


def test_the_sandbox_that_fills_the_hosts_disk_is_stopped_before_it_is_full(tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        missing("the right to make a mount namespace")
    script = 'mount -t tmpfs -o size=200m tmpfs "$0" && exec "$1" -c "$2" "$0"'
    argv = ["unshare", "--mount", "sh", "-c", script, tmp_path, sys.executable, FILL_THE_HOST]
    done = subprocess.run(argv, capture_output=True, text=True, cwd=ROOT)
    assert "host is nearly full" in done.stdout, done.stderr
    assert done.stdout.endswith("True running\n")


@with_cgroup
def test_a_cgroup_stops_a_burst_that_no_sample_would_see_and_is_removed(backend, sandbox):
    before = own_cgroups(os.getpid())
    assert python(sandbox, "x = b'x' * 110 * MB; os._exit(0)").exit_code == 137
    assert len(own_cgroups(os.getpid())) > len(before)
    sandbox.close()
    assert backend.weak_limits()[-1] == SAMPLED_DISK
    assert SAMPLED_MEMORY not in " ".join(backend.weak_limits())
    assert own_cgroups(os.getpid()) == before


@with_cgroup
def test_the_cgroups_of_a_killed_process_go_with_the_next_launch(sandbox):
    with subprocess.Popen(["sleep", "60"]) as worker:
        left = Path(cgroups.parents()["memory"], f"treadle-{worker.pid}-0")
        left.mkdir()
        assert run(sandbox, "true").ok
        assert left.exists()
        worker.send_signal(signal.SIGKILL)
    sandbox.close()
    assert run(sandbox, "true").ok
    assert not left.exists()


@pytest.mark.parametrize("backend", ["sampled"], indirect=True)
def test_without_a_cgroup_the_report_says_how_to_get_one(backend):
    assert "Delegate=yes" in backend.weak_limits()[0]
