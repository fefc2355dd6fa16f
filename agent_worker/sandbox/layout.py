"""What a bubblewrap sandbox contains, and the command line that builds it."""

import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from agent_worker.sandbox import layers
from agent_worker.sandbox.cgroups import Cgroup
from agent_worker.sandbox.guest.memfd import memory_file
from agent_worker.sandbox.guest.watchdog import MEMORY_EVENTS
from agent_worker.sandbox.guest_sandbox import (
    CHROMIUM_FLAGS,
    GITCONFIG,
    GROUP,
    GUEST_ARGUMENTS,
    PASSWD,
    guest_programs,
)
from agent_worker.sandbox.limits import MB, Limits
from agent_worker.sandbox.playwright import host_mounts
from agent_worker.sandbox.protocol import (
    CACHE,
    CERTIFICATES,
    FIRST_IN_PATH,
    HOME,
    LAYER,
    MIRROR_OBJECTS,
    STATE,
    WORKSPACE,
)
from agent_worker.sandbox.seccomp import compiled_filter
from agent_worker.sandbox.toolchains import Toolchain

SYSTEM_PYTHON = Path("/usr/bin/python3")

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# What programs need from /etc. The rest of it is about this host, and can hold credentials. So can
# some of a program's own files, which are left out: Maven's settings.xml, php.ini, Renviron.site.
# Each one that the host has is a mount, which every start pays for.
_ETC = """
alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime os-release mime.types protocols services
terminfo fonts ssl/certs ssl/openssl.cnf pki/ca-trust pki/java pki/tls/certs/ca-bundle.crt
crypto-policies python3* java* chromium/chromium.conf maven/m2.conf maven/logging m2.conf
groovy dotnet/install_location* mono/config php/*/cli/conf.d php/*/mods-available R/Renviron
R/Makeconf R/ldpaths R/repositories ImageMagick-* texmf matplotlibrc
"""
# Credentials among those. Their whole folder is hidden, as the sandbox's user may not enter it.
_ETC_SECRETS = ("java*/**/management/jmxremote.password",)
# Runs before bubblewrap forks, so that all in the sandbox inherits the cgroup, and the score by
# which the kernel kills it before the server when the host runs out of memory.
_ENTER = """
echo 1000 > /proc/self/oom_score_adj
while [ "$1" != -- ]; do echo 0 > "$1"; shift; done
shift
exec "$@"
"""


@dataclass(frozen=True)
class Layout:
    folder: Path
    """Holds all that commands can write. The host must not follow a path below it."""
    objects: Path | None = None
    """The mirror's git objects."""
    toolchains: Sequence[Toolchain] = ()
    hidden: Sequence[Path] = ()
    """Folders that must stay out of sight even if they lie under a mount."""
    variables: Mapping[str, str] = field(default_factory=dict)
    certificates: str = ""
    cache: Path | None = None
    """A kept setup's CACHE."""
    fills_cache: bool = False
    references: Mapping[str, Path] = field(default_factory=dict)

    def writable(self) -> dict[str, Path]:
        names = {WORKSPACE: "work", HOME: "home", STATE: "state"}
        names |= {CACHE: "cache"} if self.fills_cache else {}
        return {inside: self.folder / name for inside, name in names.items()}

    def environment(self) -> dict[str, str]:
        folders = [str(folder) for toolchain in self.toolchains for folder in toolchain.path]
        path = [FIRST_IN_PATH, *folders, "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]
        variables = {name: v for each in self.toolchains for name, v in each.variables.items()}
        return variables | {"PATH": ":".join(path)} | dict(self.variables)

    def read_only(self) -> dict[str, Path]:
        folders = [folder for toolchain in self.toolchains for folder in toolchain.folders]
        if not SYSTEM_PYTHON.exists():
            folders.append(Path(sys.base_prefix).resolve())
        mounts = {str(folder): folder for folder in folders}
        mounts |= self.references
        mounts |= host_mounts()
        mounts |= {CACHE: self.cache} if self.cache else {}
        if lower := layers.under(self.folder):
            mounts[LAYER] = lower / layers.PARTS[WORKSPACE]
        return mounts | ({MIRROR_OBJECTS: self.objects} if self.objects else {})


def sandbox_owner() -> tuple[int, int] | None:
    """Returns the user that runs the sandbox when we are root, or it would be root on the host."""
    if os.geteuid() != 0:
        return None
    nobody = pwd.getpwnam("nobody")
    return nobody.pw_uid, nobody.pw_gid


@contextmanager
def launch_command(
    bwrap: str, layout: Layout, write: bool, limits: Limits, cgroup: Cgroup
) -> Iterator[tuple[list[str], list[int]]]:
    """Yields bubblewrap's command line, and the file descriptors that it must inherit."""
    mounts = _mounts(layout, write)
    if events := cgroup.memory_events():
        mounts += ["--ro-bind", events, MEMORY_EVENTS]
    argv = ["/bin/sh", "-c", _ENTER, "sh", *map(str, cgroup.entrances()), "--"]
    if owner := sandbox_owner():
        dropping_root, mounts = _as_owner(bwrap, owner, mounts, layout.folder)
        argv += dropping_root
    argv += [bwrap, *_isolation(bwrap, limits.tmp_mb * MB), *_system(), *map(str, mounts)]
    for folder in layout.hidden:
        if any(folder.is_relative_to(each) for each in (*_SYSTEM_FOLDERS, *layout.read_only())):
            argv += ["--tmpfs", str(folder)]
    with ExitStack() as stack:
        descriptors = []

        def pass_on(content: bytes) -> str:
            descriptors.append(descriptor := stack.enter_context(memory_file()).fileno())
            os.pwrite(descriptor, content, 0)
            return str(descriptor)

        for inside, text in (_own_files() | {CERTIFICATES: layout.certificates}).items():
            argv += ["--perms", "0555", "--file", pass_on(text.encode()), inside]
        argv += ["--seccomp", pass_on(compiled_filter())]
        argv += ["--remount-ro", "/", "--chdir", "/", _python(), *GUEST_ARGUMENTS]
        yield argv, descriptors


def _mounts(layout: Layout, write: bool) -> list[str | Path]:
    """Returns the options for the layout's folders. Those of the host are the paths among them."""
    mounts: list[str | Path] = []
    lower = layers.under(layout.folder)
    for inside, source in layout.writable().items():
        is_writable = write or inside != WORKSPACE
        if lower and (part := layers.PARTS.get(inside)):
            mounts += ["--overlay-src", lower / part]
            mounts += ["--overlay", source, layers.scratch(layout.folder, part), inside]
            mounts += [] if is_writable else ["--remount-ro", inside]
        else:
            mounts += ["--bind" if is_writable else "--ro-bind", source, inside]
    for inside, source in layout.read_only().items():
        mounts += ["--ro-bind", source, inside]
    return mounts


def _as_owner(
    bwrap: str, owner: tuple[int, int], mounts: list[str | Path], folder: Path
) -> tuple[list[str], list[str | Path]]:
    """Returns the command that drops root, and the mounts staged where the owner can reach them."""
    argv = [bwrap, "--dev-bind", "/", "/", "--tmpfs", "/tmp"]
    # The workspace as one mount, since an overlay's changes and its scratch folder must share one.
    argv += ["--bind", str(folder), "/tmp/own"]
    staged: list[str | Path] = []
    for number, each in enumerate(mounts):
        if isinstance(each, str):
            staged.append(each)
        elif each.parent == folder:
            staged.append(f"/tmp/own/{each.name}")
        else:
            argv += ["--ro-bind", str(each), f"/tmp/{number}"]
            staged.append(f"/tmp/{number}")
    setpriv = shutil.which("setpriv") or "setpriv"
    argv += [setpriv, f"--reuid={owner[0]}", f"--regid={owner[1]}", "--clear-groups"]
    return argv, staged


@cache
def known_options(bwrap: str) -> str:
    return subprocess.run([bwrap, "--help"], capture_output=True, text=True, check=False).stdout


def _isolation(bwrap: str, tmp_bytes: int) -> list[str]:
    known = known_options(bwrap)
    size = ["--size", str(tmp_bytes)] if "--size" in known else []
    return [
        *["--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent", "--new-session"],
        *(["--disable-userns"] if "--disable-userns" in known else []),
        *["--cap-drop", "ALL", "--uid", "1000", "--gid", "1000", "--hostname", "sandbox"],
        *["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"],
        *[*size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev", *size, "--tmpfs", "/tmp"],
    ]


@cache
def _system() -> list[str]:
    argv = []
    for folder in map(Path, _SYSTEM_FOLDERS):
        if folder.is_symlink():
            argv += ["--symlink", str(folder.readlink()), str(folder)]
        else:
            argv += ["--ro-bind-try", str(folder), str(folder)]
    for pattern in _ETC.split():
        for path in Path("/etc").glob(pattern):
            argv += ["--ro-bind-try", str(path), str(path)]
    for pattern in _ETC_SECRETS:
        for path in Path("/etc").glob(pattern):
            argv += ["--tmpfs", str(path.parent), "--remount-ro", str(path.parent)]
    return argv


def _python() -> str:
    ours = Path(sys.base_prefix).resolve() / "bin" / "python3"
    return str(SYSTEM_PYTHON if SYSTEM_PYTHON.exists() else ours)


def _own_files() -> dict[str, str]:
    return guest_programs(_python()) | {
        "/etc/passwd": PASSWD,
        "/etc/group": GROUP,
        "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
        "/etc/gitconfig": GITCONFIG,
        "/etc/chromium.d/treadle": CHROMIUM_FLAGS,
    }
