"""Small disks that really fill up. Each is a tmpfs in a mount namespace of its user's own."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, eventually, missing, servers

UNSHARE = ["unshare", "--mount"]
_MOUNT = 'mount -t tmpfs -o "size=$1m" tmpfs "$0" && shift && exec "$@"'


def may_mount():
    return subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


def _mounting(folder, megabytes):
    if not may_mount():
        missing("the right to make a mount namespace")
    folder.mkdir(parents=True, exist_ok=True)
    return [*UNSHARE, "sh", "-c", _MOUNT, folder, str(megabytes)]


def run_on_small_disk(function, folder, megabytes=16):
    """Calls a module's function with the path of a small disk, in a process of its own."""
    name = function.__name__
    code = f"import pathlib, runpy, sys; runpy.run_path(sys.argv[1])[{name!r}]"
    code += "(pathlib.Path(sys.argv[2]))"
    argv = [sys.executable, "-c", code, function.__code__.co_filename, folder]
    subprocess.run([*_mounting(folder, megabytes), *argv], cwd=ROOT, check=True)


def mount_for(install, folder, megabytes):
    """Gives the install's commands a small disk at `folder`, and returns a path to it from here."""
    argv = [*_mounting(folder, megabytes), "sh", "-c", 'touch "$0/ready"; exec sleep 600', folder]
    holder = install.enter_context(servers.running(argv, lambda: True))
    inside = Path(f"/proc/{holder.pid}/root{folder}")
    eventually((inside / "ready").exists)
    install.prefix = ["nsenter", f"--target={holder.pid}", "--mount", f"--wdns={install.folder}"]
    return inside


def fill(disk, leaving=0):
    """Takes all the free space but `leaving` bytes. It can be called again to take more."""
    assert shutil.disk_usage(disk).total <= 1024**3, f"{disk} is not a small disk"
    with (disk / "filler").open("ab") as filler:
        if (size := shutil.disk_usage(disk).free - leaving) > 0:
            try:
                os.posix_fallocate(filler.fileno(), filler.tell(), size)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                fill(disk, leaving)  # Another process has taken some meanwhile.


def free(disk):
    (disk / "filler").unlink()
