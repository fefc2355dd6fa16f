"""A real Podman with storage and a network namespace of its own, and an image made here."""

import fcntl
import os
import platform
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from agent_worker.sandbox.container import ContainerBackend
from agent_worker.sandbox.engine import Engine
from agent_worker.sandbox.images import Images
from tests.support import missing, program
from tests.support.servers import data_folder, running

IMAGE = "localhost/treadle-test"
_PACKAGES = "python3,git,ca-certificates"
_LEFT_OUT = ["dev/*", "usr/share/doc", "usr/share/locale", "var/cache/apt", "var/lib/apt/lists/*"]
# runc, because crun refuses hosts with both versions of cgroups. "host" is our own namespace.
# Locks are files, since the host has only 2,048 others, and each volume would keep one for good.
_SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
netns = "host"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
"""


@cache
def _client(url):
    return Engine("", url=url).api


def container_backend(url, limits=None, runtime=""):
    """Each one is an install of its own, and sees no other's workspaces."""
    engine = Engine(uuid.uuid4().hex[:12], runtime, url)
    engine.api = _client(url)
    return ContainerBackend(engine, Images(engine, IMAGE), limits)


@contextmanager
def podman():
    """Yields its URL."""
    if os.geteuid() != 0:
        missing("root, to start Podman")
    argv, archive = [program("podman")], _root_file_system()
    program("runc", "/usr/sbin/runc")
    # Podman refuses long paths. Volumes are on the disk, or they would count as a task's memory.
    with tempfile.TemporaryDirectory(prefix="podman-", dir="/tmp") as name, data_folder() as images:
        folder = Path(name)
        (folder / "containers.conf").write_text(_SETTINGS)
        env = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "HOME": name}
        env["CONTAINERS_CONF"] = str(folder / "containers.conf")
        # To say its version, Podman searches the files of every package, for most of a second.
        env["DPKG_ADMINDIR"] = name
        argv += ["--root", images]
        for option in ("volumepath", "runroot", "tmpdir", "network-config-dir"):
            argv += [f"--{option}", folder / option]
        url = f"unix://{folder}/engine.sock"
        # With a process namespace too, all its containers and mounts end when it does.
        apart = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        serve = [*apart, *argv, "system", "service", "--time=0", url]
        with running(serve, (folder / "engine.sock").exists, end=9, env=env, cwd=folder):
            api = _client(url)
            with archive.open("rb") as file:
                api.import_image_from_data(file, IMAGE)
            try:
                yield url
            finally:
                for each in api.containers(all=True):  # Their cgroups would stay behind.
                    api.remove_container(each["Id"], force=True)


def _root_file_system():
    """A minimal copy of this host's distribution, kept between runs."""
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    archive = user_cache_path("treadle-tests", ensure_exists=True) / f"{release}-{_PACKAGES}.tar"
    with archive.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            with tempfile.TemporaryDirectory() as root:
                Path(root).chmod(0o755)
                build = [program("debootstrap", "/usr/sbin/debootstrap"), "--variant=minbase"]
                build += [f"--include={_PACKAGES}", release, root, _mirror(release)]
                subprocess.run(["unshare", "--mount", *build], check=True)
                draft = archive.with_suffix(".draft")
                excluded = [f"--exclude=./{pattern}" for pattern in _LEFT_OUT]
                subprocess.run(["tar", "-C", root, *excluded, "-cf", draft, "."], check=True)
                draft.rename(archive)
    return archive


def _mirror(release):
    query = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)", f"Release: {release}"]
    found = subprocess.check_output([program("apt-get"), *query], text=True).split()
    return found[0] if found else missing(f"a mirror of {release} in apt's sources")
