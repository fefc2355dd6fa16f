"""The system calls that a bubblewrap sandbox refuses, so that it reaches less of the kernel.

Unlike Flatpak's filter and Codex's, this one allows `ptrace` and `personality`: debuggers need
them, and they reach only the sandbox's own processes.
"""

import errno
import socket
import termios
from functools import cache

from agent_worker.sandbox.guest.memfd import memory_file
from agent_worker.sandbox.protocol import SandboxError

_FORBIDDEN = (
    # Namespaces and mounts.
    "unshare setns mount umount umount2 pivot_root chroot open_by_handle_at "
    # The kernel's keyrings and log, which no namespace hides.
    "add_key keyctl request_key syslog "
    # Common sources of kernel vulnerabilities.
    "bpf perf_event_open userfaultfd modify_ldt uselib vm86 vm86old "
    # Placing memory on the host's NUMA nodes.
    "mbind migrate_pages move_pages get_mempolicy set_mempolicy "
    # Administering the machine.
    "acct quotactl quotactl_fd swapon swapoff reboot kexec_load kexec_file_load iopl ioperm "
    "init_module finit_module delete_module"
)
# These answer as on an older kernel, so that programs use the older call. A filter can read
# neither the flags of clone3 nor what is submitted to a ring.
_ABSENT = (
    "clone3 io_uring_setup io_uring_enter io_uring_register "
    "open_tree open_tree_attr move_mount fsopen fsconfig fsmount fspick mount_setattr"
)
_CLONE_NEWUSER = 0x10000000
_LOW_BITS = 0xFFFFFFFF  # The kernel ignores the rest of an ioctl's number.
_NO_LIBRARY = (
    "The sandbox cannot start without libseccomp, which builds its system-call filter. "
    "Run scripts/setup, or install it yourself:\n  sudo apt-get install libseccomp2"
)


@cache
def compiled_filter() -> bytes:
    """Builds the BPF program for bubblewrap's `--seccomp`."""
    try:
        import pyseccomp as seccomp  # It loads libseccomp, which only Linux has.
    except RuntimeError:
        raise SandboxError(_NO_LIBRARY) from None

    rules, arch = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.Arch
    # A program of an architecture that the filter does not name is killed.
    if narrow := {arch.X86_64: arch.X86, arch.AARCH64: arch.ARM}.get(seccomp.system_arch()):
        rules.add_arch(narrow)

    def refuse(name: str, error: int, *conditions: object) -> None:
        number = seccomp.resolve_syscall(arch.NATIVE, name)
        if number != -1:  # The call is newer than this libseccomp.
            rules.add_rule(seccomp.ERRNO(error), number, *conditions)

    for name in _FORBIDDEN.split():
        refuse(name, errno.EPERM)
    for name in _ABSENT.split():
        refuse(name, errno.ENOSYS)
    flags = 1 if seccomp.system_arch() == arch.S390X else 0
    new_user = seccomp.Arg(flags, seccomp.MASKED_EQ, _CLONE_NEWUSER, _CLONE_NEWUSER)
    refuse("clone", errno.EPERM, new_user)
    for typing_in in (termios.TIOCSTI, termios.TIOCLINUX):
        refuse("ioctl", errno.EPERM, seccomp.Arg(1, seccomp.MASKED_EQ, _LOW_BITS, typing_in))
    # Another family can load a module, and vsock leads past the network namespace.
    families = {socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK}
    for name in ("socket", "socketpair"):
        for family in set(range(max(families))) - families:
            refuse(name, errno.EAFNOSUPPORT, seccomp.Arg(0, seccomp.EQ, family))
        refuse(name, errno.EAFNOSUPPORT, seccomp.Arg(0, seccomp.GT, max(families)))

    with memory_file() as program:
        rules.export_bpf(program)
        program.seek(0)
        return program.read()
