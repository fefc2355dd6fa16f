"""A real Docker in a network namespace of its own, so that it changes nothing in the host's."""

import ctypes
import os
import shutil
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support import missing, program
from tests.support.gitea import CACHE
from tests.support.servers import running

HOST = "10.0.2.100"
"""The address at which containers reach the test's servers on loopback."""
BASE = "debian:trixie-slim"
STAND_INS = {"python": "python:3.13-slim", "redis": "redis:7", "postgres": "postgres:17"}

_CLONE_NEWNET = 0x40000000
# The mounts hide any Docker of the host's, and its settings. slirp4netns has the name server.
_START = """
resolver=$(readlink -m /etc/resolv.conf)
for folder in /run /opt /etc/docker; do mkdir -p $folder; mount -t tmpfs none $folder; done
echo nameserver 10.0.2.3 >/run/resolver
[ -e "$resolver" ] || install -D /dev/null "$resolver"
mount --bind /run/resolver "$resolver"
exec "$@"
"""


@contextmanager
def own_network():
    """Moves this thread, and all that it starts, into a new network namespace.

    Image builds need package mirrors, so slirp4netns makes their connections as an ordinary
    process of the host.
    """
    if os.geteuid() != 0:
        missing("root, to start Docker")
    slirp = [program("slirp4netns"), "--configure", "--disable-host-loopback", "--mtu=65520"]
    with ExitStack() as stack:
        outside = stack.enter_context(Path("/proc/thread-self/ns/net").open())
        _check(ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET))
        stack.callback(_enter, outside)
        inside = stack.enter_context(Path("/proc/thread-self/ns/net").open())
        leave = ["nsenter", f"--net=/proc/{os.getpid()}/fd/{outside.fileno()}"]
        target = ["--netns-type=path", f"/proc/{os.getpid()}/fd/{inside.fileno()}", "tap0"]
        routes = Path("/proc/thread-self/net/route")
        argv = [*leave, *slirp, *target]
        stack.enter_context(running(argv, lambda: "tap0\t00000000" in routes.read_text()))
        Path("/proc/sys/net/ipv4/conf/all/route_localnet").write_text("1")
        for chain in ("PREROUTING", "OUTPUT"):
            rule = f"-t nat -A {chain} -p tcp -d {HOST} -j DNAT --to-destination 127.0.0.1"
            subprocess.run([program("iptables", "/usr/sbin/iptables"), *rule.split()], check=True)
        yield


def _enter(namespace):
    _check(ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET))


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), "the network namespace could not be changed")


class Docker:
    """Runs the `docker` command against the test's engine, and returns what it prints."""

    def __init__(self, folder):
        self.folder = folder
        self.url = f"unix://{folder}/docker.sock"
        self.env = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "HOME": str(folder)}
        self.env |= {"DOCKER_HOST": self.url}
        if (plugin := CACHE / "compose/bin/docker-compose").exists():
            (folder / ".docker/cli-plugins").mkdir(parents=True)
            (folder / ".docker/cli-plugins/docker-compose").symlink_to(plugin)

    def __call__(self, *arguments, cwd=None):
        argv = [program("docker"), *arguments]
        options = {"env": self.env, "cwd": cwd, "stdin": subprocess.DEVNULL}
        done = subprocess.run(argv, capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{arguments}\n{done.stdout[-8000:]}{done.stderr[-8000:]}"
        return done.stdout

    def clear(self):
        """Removes everything but the images that take long to build."""
        if containers := self("ps", "--all", "--quiet").split():
            self("rm", "--force", *containers)
        if volumes := self("volume", "ls", "--quiet").split():
            self("volume", "rm", *volumes)
        self("network", "prune", "--force")
        if derived := self("images", "--format={{.Repository}}:{{.Tag}}", "localhost/*").split():
            self("rmi", *derived)


@contextmanager
def docker(data):
    """Yields a `Docker` with no containers, in `own_network`. Its images stay in `data`.

    The engine's log is beside that folder.
    """
    engine = [program("dockerd", "/usr/sbin/dockerd"), "--data-root", data]
    engine += ["--host=unix:///var/run/docker.sock", "--exec-opt=native.cgroupdriver=cgroupfs"]
    engine += [
        "--cgroup-parent=/"
    ]  # Or containers would share the cgroup of the host's own Docker.
    with (
        own_network(),
        tempfile.TemporaryDirectory(prefix="docker-", dir="/tmp") as name,
        data.with_suffix(".log").open("w") as log,
    ):
        client = Docker(Path(name))
        # With a process namespace too, all its containers and mounts end when it does.
        argv = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", _START, "start"]
        argv += [program("docker-init", "tini"), "--", *engine, f"--host={client.url}"]
        options = {"env": client.env, "stderr": log}
        with running(argv, (client.folder / "docker.sock").exists, end=9, **options):
            client.clear()
            try:
                yield client
            finally:
                client.clear()


def build_stand_ins(docker):
    """Makes the four base images from Debian's packages, under the names of the published ones."""
    if not docker("images", "--quiet", BASE):
        root, archive = docker.folder / "root", docker.folder / "root.tar"
        build = [program("debootstrap", "/usr/sbin/debootstrap"), "--variant=minbase", "trixie"]
        subprocess.run(["unshare", "--mount", *build, root], check=True, stdout=subprocess.DEVNULL)
        left_out = ["--exclude=./dev/*", "--exclude=*.deb"]
        subprocess.run(["tar", "-C", root, *left_out, "-cf", archive, "."], check=True)
        path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        docker("import", f"--change=ENV PATH={path}", archive, BASE)
    context = shutil.copytree(Path(__file__).with_name("stand-ins"), docker.folder / "stand-ins")
    shutil.copy(ssl.get_default_verify_paths().cafile, context / "authorities.pem")
    for stage, name in STAND_INS.items():
        docker("build", "--target", stage, "--tag", name, context)
