"""What every back end promises."""

import os
from contextlib import ExitStack

import pytest

from agent_worker.lib.stop import Stop
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.bubblewrap import BubblewrapBackend
from agent_worker.sandbox.channel import MAX_DIALLED
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.guest.variables import FETCH_PROXY
from agent_worker.sandbox.protocol import (
    CACHE,
    CERTIFICATES,
    MIRROR_OBJECTS,
    Command,
    Rights,
)
from agent_worker.workspace import checkout
from agent_worker.workspace.mirror import Mirror
from agent_worker.workspace.remote import Remote
from tests.support import engines, eventually, servers
from tests.support.git import commit, git
from tests.support.workspaces import patch_of


@pytest.fixture(params=["bubblewrap", "container"])
def backend(request, tmp_path):
    if request.param == "container":
        return engines.container_backend(request.getfixturevalue("podman"))
    (tmp_path / "workspaces").mkdir()
    return BubblewrapBackend(tmp_path / "workspaces")


@pytest.fixture
def box(backend):
    with ExitStack() as stack:

        def open_box(workspace="task-1", egress=None, **options):
            sandbox = backend.sandbox(Spec(workspace, **options), egress or Egress())
            return stack.enter_context(sandbox)

        yield open_box


def run(sandbox, script):
    return sandbox.run(Command(["bash", "-c", script], 60))


def bash(sandbox, script):
    return run(sandbox, script).head.decode()


def test_commands_run_as_the_agent_without_privileges_or_network(box):
    sandbox = box()
    assert bash(sandbox, "id -un; id -u; pwd; echo ~") == "agent\n1000\n/workspace\n/home/agent\n"
    status = bash(sandbox, "cat /proc/self/status")
    assert "CapBnd:\t0000000000000000" in status
    assert "NoNewPrivs:\t1" in status
    assert bash(sandbox, "tail -n+3 /proc/net/dev | cut -d: -f1").split() == ["lo"]
    for folder in ("/usr", "/etc", "/opt/treadle/bin"):
        assert not run(sandbox, f"touch {folder}/mine").ok
    assert bash(sandbox, "cp /bin/echo /tmp && /tmp/echo runs") == "runs\n"
    assert bash(sandbox, "git config user.name") == "Treadle\n"


def test_input_output_terminals_and_servers_share_the_channel(box):
    sandbox, data = box(), os.urandom(3_000_000)
    assert sandbox.run(Command(["cat"], 60, stdin=data, keep=len(data))).head == data
    assert sandbox.run(Command(["sleep", "60"], 0.1)).ended == "timed_out"
    process = sandbox.start(Command(["bash", "-c", "read x; echo got $x"], 0, terminal=True))
    process.write(b"it\n")
    assert b"got it" in process.collect(60, None, None).head
    pipe = sandbox.serve(["cat"], {})
    pipe.sendall(b"ping")
    assert pipe.recv(4) == b"ping"
    patch = "*** Begin Patch\n*** Add File: new\n+text\n*** End Patch"
    assert sandbox.run(Command(["apply_patch", patch], 60)).ok


def test_closing_ends_processes_and_keeps_files(box):
    sandbox = box()
    bash(sandbox, "touch kept ~/kept /tmp/lost; setsid sleep 76543 &")
    sandbox.close()
    assert run(sandbox, "test -e kept -a -e ~/kept -a ! -e /tmp/lost").ok
    assert "76543" not in bash(sandbox, "cat /proc/[0-9]*/cmdline")
    assert bash(box("task-2"), "ls -A . ~ | grep kept") == ""


def test_a_read_only_workspace_refuses_writes_until_rights_return(box):
    sandbox = box()
    assert sandbox.set_rights(Rights(write=False))
    assert "Read-only" in bash(sandbox, "touch file")
    assert run(sandbox, "touch ~/file").ok
    assert sandbox.set_rights(Rights(write=True))
    assert run(sandbox, "touch file").ok


def test_only_allowed_hosts_are_reached_and_only_through_the_proxy(box):
    with servers.echo_server() as host:
        sandbox = box(egress=Egress([host]))
        code = f"import urllib.request as r; print(r.urlopen('http://{host}').read())"
        fetch = f'no_proxy= NO_PROXY= python3 -c "{code}"'
        assert "403" in bash(sandbox, fetch)
        assert not sandbox.set_rights(Rights(hosts=frozenset([host])))
        assert bash(sandbox, fetch) == "b'reached'\n"
        assert "refused" in bash(sandbox, f'python3 -c "{code}"')


def test_variables_and_certificates_are_those_of_the_spec(box):
    for text in ('it\'s\n"é"', "other"):
        with box(variables={"WORD": text}, certificates=text) as sandbox:
            assert bash(sandbox, f'printf %s "$WORD"; cat {CERTIFICATES}') == text * 2


def test_a_checkout_borrows_the_mirror_even_after_it_is_repacked(box, origin, tmp_path):
    mirror, remote = Mirror(tmp_path / "mirror"), Remote(str(origin), tmp_path / "hosts")
    branch, base = mirror.update(remote, Stop()).resolve("")
    sandbox = box(objects=mirror.objects)
    checkout.check_out(sandbox, mirror, branch, base, None, Stop())
    assert not run(sandbox, f"touch {MIRROR_OBJECTS}/mine").ok
    bash(sandbox, "echo changed > greet.py")
    sandbox.close()
    commit(origin, {"later.txt": "later\n"})
    later = mirror.update(remote, Stop()).resolve("")[1]
    git(mirror.path, "gc", "-q")
    assert bash(sandbox, f"git show {later}:later.txt") == "later\n"
    assert b"+changed" in patch_of(sandbox, mirror, base)


def test_a_snapshot_keeps_the_cache_and_neither_variables_nor_workspace(backend, box):
    setup = box("setup-1", setting_up=True, variables={"TOKEN": "hunter2"})
    assert run(setup, f"umask 077; echo built > {CACHE}/tool; touch stray ~/stray").ok
    setup.keep_as("kept-1")
    backend.remove("setup-1")
    assert backend.names() == ["kept-1"]
    sandbox = box(snapshot="kept-1")
    assert bash(sandbox, f"cat {CACHE}/tool; ls -A; ls -A ~") == "built\n"
    assert "hunter2" not in bash(sandbox, "env")
    assert not run(sandbox, f"touch {CACHE}/mine").ok
    sandbox.close()
    assert backend.has("kept-1")
    backend.remove("kept-1")
    assert not backend.has("kept-1")


def test_the_first_of_two_equal_setups_is_the_one_kept(box):
    for name in ("first", "second"):
        setup = box(name, setting_up=True)
        bash(setup, f"touch {CACHE}/{name}")
        setup.keep_as("kept-1")
    assert bash(box(snapshot="kept-1"), f"ls {CACHE}") == "first\n"


def test_setting_up_again_leaves_the_workspace_to_the_agent(box):
    setup = box("setup-1", setting_up=True)
    bash(setup, f"touch {CACHE}/tool")
    setup.keep_as("kept-1")
    with box(snapshot="kept-1") as sandbox:
        bash(sandbox, "git init -q")
    with box(snapshot="kept-1", setting_up=True) as again:
        assert run(again, "git status && umask 077 && mkdir made ~/made && touch made/file").ok
        assert not run(again, f"touch {CACHE}/mine").ok
    assert run(sandbox, "echo more >> made/file && rm -r made ~/made && git status").ok


def test_workspaces_are_listed_measured_and_removed(backend, box):
    assert backend.check()
    assert backend.prepare("", Stop()) == backend.prepare("", Stop())
    assert not backend.has("task-1")
    with box() as sandbox:
        bash(sandbox, "head -c 5000000 /dev/urandom > file; mkdir shut; chmod 0 shut")
    assert backend.has("task-1")
    assert backend.names() == ["task-1"]
    assert 5_000_000 <= backend.size("task-1") < 6_000_000
    backend.remove("task-1")
    backend.remove("task-1")
    assert (backend.has("task-1"), backend.names(), backend.size("task-1")) == (False, [], 0)


def test_a_result_names_the_hosts_that_were_blocked_while_it_ran(box):
    with servers.echo_server() as host:
        sandbox = box(egress=Egress([host]))
        code = f"import urllib.request as r; r.urlopen('http://{host}')"
        quiet = f'no_proxy= NO_PROXY= python3 -c "{code}" 2>/dev/null'
        note = (f"The sandbox's proxy blocked {host}. It is not an allowed host.",)
        assert run(sandbox, f"{quiet}; {quiet}").blocked == note
        assert run(sandbox, "true").blocked == ()
        process = sandbox.start(Command(["bash", "-c", quiet], 0, terminal=True))
        assert process.collect(60, None, None).blocked == note
        assert process.collect(60, None, None).blocked == ()


def test_java_and_node_are_pointed_at_the_proxy_and_keep_their_own_options(box):
    sandbox = box(variables={"JAVA_TOOL_OPTIONS": "-Xmx1g", "NODE_OPTIONS": "--no-warnings"})
    script = 'echo "${https_proxy##*:}"; printenv JAVA_TOOL_OPTIONS NODE_OPTIONS YARN_HTTPS_PROXY'
    port, java, node, yarn = bash(sandbox, script).splitlines()
    assert yarn == f"http://127.0.0.1:{port}"
    assert f"-Dhttps.proxyPort={port} " in java
    assert java.endswith(" -Xmx1g")
    assert node == f"--require {FETCH_PROXY} --no-warnings"
    assert run(sandbox, f"test -s {FETCH_PROXY}").ok


ECHO_SERVERS = """
import socket, threading
def echo(server):
    while True:
        with server.accept()[0] as connection:
            connection.sendall(connection.recv(99).upper())
for port, host in enumerate(["127.0.0.1", "0.0.0.0", "127.0.0.2", "::1", "::"], 7001):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    threading.Thread(target=echo, args=[socket.create_server((host, port), family=family)]).start()
"""


def test_ports_on_any_address_are_listed_and_reached_but_not_the_proxys(box):
    sandbox = box()
    assert sandbox.ports() == []
    sandbox.start(Command(["python3", "-c", ECHO_SERVERS], 60))
    eventually(lambda: sandbox.ports() == [7001, 7002, 7003, 7004, 7005])

    for port in sandbox.ports() * (MAX_DIALLED // 4):  # More than can be open at once.
        pipe = sandbox.dial(port)
        pipe.sendall(b"hello")
        assert (pipe.recv(99), pipe.recv(99)) == (b"HELLO", b"")
    proxy = int(run(sandbox, "echo ${http_proxy##*:}").head)
    assert [sandbox.dial(port).recv(99) for port in (proxy, 7006)] == [b"", b""]
