"""The folder that a setup installs programs in, and the means to fill it from conda-forge."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

MICROMAMBA = "micromamba-2.9.0-0.tar.bz2"
BUILDS = {
    "x86_64": ("linux-64", "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd"),
    "aarch64": (
        "linux-aarch64",
        "e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f",
    ),
}
RECORD = "provided.json"


class Failed(Exception):
    pass


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(*argv: str | Path, env: Mapping[str, str] = {}, cwd: str = "/", stdin: str = "") -> str:
    """Returns what a program printed. Raises Failed with the end of that."""
    try:
        done = subprocess.run(
            argv,
            input=stdin.encode(),
            env={**os.environ, **env},
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        raise Failed(f"{argv[0]}: {error.strerror}") from None
    printed = done.stdout.decode(errors="replace").strip()
    if done.returncode:
        raise Failed(end_of(printed) or f"{argv[0]} ended with code {done.returncode}")
    return printed


def end_of(printed: str) -> str:
    """Does what `lib.text.end_of` does, which code in the sandbox cannot import."""
    return printed if len(printed) <= 1500 else f"…{printed[-1500:]}"


def version_in(printed: str) -> list[int] | None:
    # Java first repeats its options, which hold the proxy's address.
    found = re.search(r"\d+(\.\d+)+|(?<=^javac )\d+", re.sub(r"Picked up .*\s*", "", printed))
    return [*map(int, found[0].split(".")), 0, 0][:3] if found else None


def dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def download(url: str) -> bytes:
    # Slow to import, and a service's start never needs them.
    from http.client import HTTPException
    from urllib.parse import unquote, urlsplit
    from urllib.request import Request, urlopen

    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    try:
        request = Request(parts._replace(netloc=host).geturl())
        if login:
            basic = base64.b64encode(unquote(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {basic}")
        with urlopen(request, timeout=120) as reply:
            return bytes(reply.read())
    except (OSError, ValueError, HTTPException) as error:
        raise Failed(f"{Path(parts.path).name} could not be fetched from {host}: {error}") from None


class Toolbox:
    def __init__(self, folder: str, channel: str) -> None:
        self.folder, self.bin = Path(folder), Path(folder, "bin")
        self.scratch = self.folder / "scratch"
        # A setup that runs again in a task finds the folder filled, and read-only.
        self.writable = os.access(self.folder.parent, os.W_OK)
        mirror = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/")
        self.channel = f"{mirror}/conda-forge" if mirror else channel

    def __enter__(self) -> Toolbox:
        if self.writable:
            self.bin.mkdir(parents=True, exist_ok=True)
        self.add_to_path(self.bin)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        if isinstance(error, Failed):
            sys.exit(str(error))
        print(os.environ["PATH"])

    def add_to_path(self, folder: Path) -> None:
        """Puts a folder before the system's, and after ~/.venv/bin and ~/.local/bin."""
        path, own = os.environ["PATH"].split(":"), str(Path.home() / ".local/bin")
        if str(folder) not in path:
            path.insert(path.index(own) + 1 if own in path else 0, str(folder))
            os.environ["PATH"] = ":".join(path)

    def link(self, program: Path, name: str = "") -> None:
        link = self.bin / (name or program.name)
        link.unlink(missing_ok=True)
        link.symlink_to(program)

    def record(self, name: str, product: str, version: Sequence[int]) -> None:
        file = self.folder / RECORD
        known = json.loads(file.read_text()) if file.exists() else {}
        file.write_text(json.dumps({**known, name: [product, version]}))

    def from_conda(self, prefix: Path, *arguments: str) -> None:
        # With a home folder of its own, it leaves nothing in the one that each task gets.
        env = {"HOME": str(self.scratch), "MAMBA_ROOT_PREFIX": str(self.scratch)}
        if "SSL_CERT_FILE" in os.environ:
            env["MAMBA_SSL_VERIFY"] = os.environ["SSL_CERT_FILE"]
        options = ["--yes", "--no-rc", "--override-channels", "-c", self.channel]
        try:
            run(self._micromamba(), "create", *options, "--prefix", prefix, *arguments, env=env)
        except Failed as error:
            # Its progress comes first. With --quiet it would not give the cause either.
            cause = re.search(r"(?ms)^(error|critical) +libmamba (.*)", str(error))
            raise Failed(cause[2] if cause else error) from None
        shutil.rmtree(prefix / "conda-meta")  # It records the mirror's address, with any password.

    def _micromamba(self) -> Path:
        program = self.scratch / "micromamba"
        if program.exists():
            return program
        if platform.machine() not in BUILDS or platform.libc_ver()[0] != "glibc":
            raise Failed("Packages of conda-forge need glibc, on x86-64 or 64-bit Arm.")
        folder, digest = BUILDS[platform.machine()]
        archive = download(f"{self.channel}/{folder}/{MICROMAMBA}")
        if hashlib.sha256(archive).hexdigest() != digest:
            raise Failed(f"{MICROMAMBA} from conda-forge has the wrong checksum.")
        self.scratch.mkdir(exist_ok=True)
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r|bz2") as members:
            member = next(each for each in members if each.name == "bin/micromamba")
            program.write_bytes((members.extractfile(member) or io.BytesIO()).read())
        program.chmod(0o755)
        return program
