"""The system-call filter refuses what it should, and a developer's tools still work under it."""

import errno
import socket
import termios
from pathlib import Path

import pyseccomp

from agent_worker.sandbox.protocol import Command
from tests.support import program

THREADED = """
#include <pthread.h>
#include <stdio.h>
void *greet(void *word) { return puts(word), NULL; }
int main(void) { pthread_t t; pthread_create(&t, NULL, greet, "hi"); return pthread_join(t, NULL); }
"""
TRY_CALLS = """
import ast, ctypes, sys
libc = ctypes.CDLL(None, use_errno=True)
for call in ast.literal_eval(sys.argv[1]):
    print(ctypes.get_errno() if libc.syscall(*map(ctypes.c_long, call)) == -1 else 0)
"""


def bash(sandbox, script, stdin=""):
    finished = sandbox.run(Command(["bash", "-ec", script], 180, stdin=stdin.encode()))
    assert finished.ok, finished.head.decode()
    return finished.head.decode()


def test_calls_that_reach_far_into_the_kernel_are_refused(sandbox):
    """Without the filter, each of these succeeds harmlessly or fails with another error."""
    expected = {
        ("unshare", 0): errno.EPERM,
        ("setns", -1, 0): errno.EPERM,
        ("keyctl", -1): errno.EPERM,
        ("add_key", 0, 0, 0, 0, 0): errno.EPERM,
        ("bpf", -1, 0, 0): errno.EPERM,
        ("perf_event_open", 0, 0, -1, -1, 0): errno.EPERM,
        ("userfaultfd", 1): errno.EPERM,
        ("clone", 0x10000200, 0, 0, 0, 0): errno.EPERM,  # A new user namespace, made invalid.
        ("ioctl", -1, termios.TIOCSTI, 0): errno.EPERM,
        ("ioctl", -1, termios.TIOCSTI + 2**32, 0): errno.EPERM,
        ("ioctl", -1, termios.TIOCGWINSZ, 0): errno.EBADF,
        ("clone3", 0, 0): errno.ENOSYS,
        ("io_uring_setup", 0, 0): errno.ENOSYS,
        ("fsopen", 0, 0): errno.ENOSYS,
        ("socket", int(socket.AF_VSOCK), -1, 0): errno.EAFNOSUPPORT,
        ("socket", int(socket.AF_X25), -1, 0): errno.EAFNOSUPPORT,
        ("socket", int(socket.AF_NETLINK), int(socket.SOCK_RAW), 0): 0,
    }
    calls = [(pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, c[0]), *c[1:]) for c in expected]
    errors = map(int, bash(sandbox, f"python3 - '{calls}'", TRY_CALLS).split())
    assert dict(zip(expected, errors, strict=True)) == expected


def test_a_program_is_compiled_run_debugged_and_traced(sandbox):
    gcc, gdb, strace = (program(f"/usr/bin/{name}") for name in ("gcc", "gdb", "strace"))
    assert bash(sandbox, f"cat > a.c; {gcc} -g -pthread a.c; ./a.out", THREADED) == "hi\n"
    steps = "-ex 'break greet' -ex run -ex 'print (char *) word' -ex continue"
    debugged = bash(sandbox, f"{gdb} -batch {steps} a.out")
    assert '"hi"' in debugged
    assert "exited normally" in debugged
    assert "randomization" not in debugged
    assert 'write(1, "hi\\n", 3' in bash(sandbox, f"{strace} -f -e write ./a.out")


def test_postgresql_answers_a_query(sandbox):
    tools = Path(program("/usr/lib/postgresql/*/bin/initdb", "/usr/bin/initdb")).parent
    script = f"""
        {tools}/initdb -A trust -N -D data > log
        {tools}/pg_ctl -D data -o '-k /tmp' -l log -w start > /dev/null
        {tools}/psql -h 127.0.0.1 -Atc 'SELECT 6 * 7' postgres
    """
    assert bash(sandbox, script) == "42\n"


def test_headless_chromium_runs_a_page(sandbox):
    chromium = program("chromium", "chromium-browser")
    script = f"cat > a.html; {chromium} --headless --dump-dom file:///workspace/a.html"
    assert "<body>42" in bash(sandbox, script, "<body><script>document.body.prepend(6*7)</script>")
