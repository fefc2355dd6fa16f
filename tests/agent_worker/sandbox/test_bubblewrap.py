import socket
from pathlib import Path

import pytest

from agent_worker.sandbox.bubblewrap import Bubblewrap, probe
from agent_worker.sandbox.bytecode import LOADER
from agent_worker.sandbox.channel import Channel
from agent_worker.sandbox.guest import supervisor as wire
from agent_worker.sandbox.layout import Layout
from agent_worker.sandbox.protocol import Command, SandboxError, SandboxLost
from agent_worker.sandbox.remedies import explain_failure
from agent_worker.sandbox.seccomp import compiled_filter
from agent_worker.sandbox.toolchains import find_toolchains
from tests.support import eventually


def bash(sandbox, script):
    return sandbox.run(Command(["bash", "-c", script], 30)).head.decode()


def running(marker):
    def has_marker(path):
        try:
            return marker in path.read_bytes()
        except OSError:
            return False

    return any(map(has_marker, Path("/proc").glob("[0-9]*/cmdline")))


def test_it_runs_on_a_python_that_lacks_memfd_create_as_condas_does(tmp_path, monkeypatch):
    monkeypatch.delattr("os.memfd_create")
    arguments = ["-IS", "-c", f"import os; del os.memfd_create\n{LOADER}"]
    monkeypatch.setattr("agent_worker.sandbox.layout.GUEST_ARGUMENTS", arguments)
    monkeypatch.setattr("agent_worker.sandbox.layout.compiled_filter", compiled_filter.__wrapped__)
    with Bubblewrap(Layout(tmp_path / "box")) as sandbox:
        assert sandbox.run(Command(["cat"], 30, stdin=b"typed")).head == b"typed"


def test_closing_ends_every_process(sandbox):
    bash(sandbox, "setsid sleep 7654321 &")
    eventually(lambda: running(b"sleep\0007654321"))
    sandbox.close()
    eventually(lambda: not running(b"sleep\0007654321"))


def test_files_made_inside_never_belong_to_root(sandbox, tmp_path):
    bash(sandbox, "touch made")
    assert (tmp_path / "box/work/made").stat().st_uid != 0


def test_a_toolchain_is_mounted_read_only_and_without_the_rest_of_the_home(tmp_path):
    home = tmp_path / "home"
    for name in (".cargo/bin/cargo", ".cargo/credentials.toml", ".ssh/id", ".nvm/alias/default"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("#!/bin/sh\necho mine")
        (home / name).chmod(0o777)
    (home / ".nvm/alias/default").write_text("18\n")
    for version in ("v18.9.0", "v18.10.0", "v20.0.0"):
        (home / ".nvm/versions/node" / version / "bin").mkdir(parents=True)
    with Bubblewrap(Layout(tmp_path / "box", toolchains=find_toolchains(home))) as sandbox:
        assert bash(sandbox, "cargo") == "mine\n"
        assert "/v18.10.0/bin:" in bash(sandbox, "echo $PATH")
        assert bash(sandbox, f"find {home} -type f") == f"{home}/.cargo/bin/cargo\n"
        assert "Read-only" in bash(sandbox, f"echo >> {home}/.cargo/bin/cargo")


def test_a_hidden_folder_under_a_mount_is_empty(tmp_path):
    with Bubblewrap(Layout(tmp_path, hidden=[Path("/usr/share")])) as sandbox:
        assert bash(sandbox, "ls -A /usr/share") == ""


def test_without_bubblewrap_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(SandboxError, match="apt-get install bubblewrap"):
        probe()


def test_a_failed_launch_is_quoted(monkeypatch, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match=r"cannot start \(bwrap: no namespaces\)"):
        probe()


@pytest.mark.parametrize(
    ("file", "value", "remedy"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1", "apparmor_parser -r"),
        ("proc/sys/kernel/unprivileged_userns_clone", "0", "unprivileged_userns_clone=1"),
        ("proc/sys/user/max_user_namespaces", "0", "max_user_namespaces=15000"),
        (".dockerenv", "", "seccomp=unconfined"),
    ],
)
def test_the_remedy_fits_the_host(tmp_path, file, value, remedy):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(f"{value}\n")
    assert remedy in explain_failure("Operation not permitted", tmp_path)


@pytest.mark.parametrize(
    "sent",
    [
        wire.HEADER.pack(wire.HEAD, 1, 2**31),
        wire.HEADER.pack(wire.HEAD, 9, 0),
        wire.HEADER.pack(b"?", 1, 0),
        wire.HEADER.pack(wire.EXIT, 1, 1) + b"x",
        wire.HEADER.pack(wire.HEAD, 1, 11) + b"x" * 11,
    ],
)
def test_a_guest_that_breaks_the_protocol_is_cut_off(sent):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        job = Channel(ours, print).open().start(Command(["true"], 30, keep=10))
        theirs.sendall(sent)
        with pytest.raises(SandboxLost, match="unexpected"):
            job.run(None, None)


def test_it_starts_while_sockets_have_a_default_timeout(sandbox):
    socket.setdefaulttimeout(5)  # As Celery sets while a worker shuts down.
    try:
        sent = bytes(20_000_000)  # More than one read can take.
        assert sandbox.run(Command(["wc", "-c"], 30, stdin=sent)).head == b"20000000\n"
    finally:
        socket.setdefaulttimeout(None)
