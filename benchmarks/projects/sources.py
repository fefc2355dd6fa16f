"""The projects, and how their source packages are fetched with this host's own package managers."""

import ipaddress
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from agent_worker.environment import mirrors
from tests.support.git import commit, make_repository

DEBIAN_RELEASE = "trixie"


class Source(NamedTuple):
    fetched_by: Literal["pip", "npm", "apt"]
    name: str
    version: str
    """For Debian, the upstream version, since its own revisions come and go."""


PROJECTS = [
    Source("pip", "humanize", "4.12.3"),
    Source("pip", "rq", "3.1.0"),
    Source("pip", "itsdangerous", "2.2.0"),
    Source("pip", "markupsafe", "3.0.2"),
    Source("pip", "flask", "3.1.2"),
    Source("pip", "cachetools", "5.5.2"),
    Source("pip", "sqlparse", "0.5.3"),
    Source("pip", "schedule", "1.2.2"),
    Source("pip", "django-environ", "0.12.0"),
    Source("pip", "django-taggit", "6.1.0"),
    Source("apt", "python-cleo", "2.2.1"),
    Source("apt", "python-pgspecial", "2.1.3"),
    Source("apt", "flit", "3.12.0"),
    Source("npm", "minimist", "1.2.8"),
    Source("npm", "fastq", "1.19.1"),
    Source("apt", "node-cookie", "0.7.1+~0.6.0"),
    Source("apt", "node-css-what", "6.1.0"),
    Source("apt", "node-ms", "2.1.3+~cs0.7.31"),
    Source("apt", "node-postcss", "8.4.49+~cs9.2.32"),
    Source("apt", "node-typanion", "3.14.0+dfsg"),
    Source("apt", "node-flatted", "3.2.7~ds"),
    Source("apt", "golang-github-google-uuid", "1.6.0"),
    Source("apt", "golang-github-gorilla-mux", "1.8.1"),
    Source("apt", "rust-fnv", "1.0.7"),
    Source("apt", "rust-scopeguard", "1.2.0"),
]


def as_repository(source: Source, folder: Path) -> Path:
    """Makes a repository whose one commit is the source package, without Debian's changes."""
    with tempfile.TemporaryDirectory() as downloads:
        archive = _download(source, Path(downloads))
        make_repository(folder, {})
        _run("tar", "-xf", archive, "--strip-components=1", "--no-same-owner", cwd=folder)
    commit(folder, {})
    return folder


def _download(source: Source, folder: Path) -> Path:
    name, version = source.name, source.version
    if source.fetched_by == "pip":
        pip = (sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name)
        _run(*pip, f"{name}=={version}", cwd=folder)
    elif source.fetched_by == "npm":
        _run("npm", "pack", "--ignore-scripts", f"{name}@{version}", cwd=folder)
    else:
        only = ("--download-only", "--only-source", "--tar-only")
        _run("apt-get", *_apt_options(_apt_folder()), "source", *only, name, cwd=folder)
    pattern = f"{name}_{version}.orig.tar.?z" if source.fetched_by == "apt" else "*gz"
    if archive := next(folder.glob(pattern), None):
        return archive
    raise RuntimeError(f"Version {version} of {name} is no longer offered.")


def _debian_mirror() -> str:
    listed = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not listed:
        raise RuntimeError("apt knows no mirror of Debian. On Debian, run apt-get update first.")
    return listed[0]


@cache
def _apt_folder() -> tempfile.TemporaryDirectory[str]:
    """Fetches the list of source packages into a folder, leaving the host's lists as they are."""
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "lists/partial").mkdir(parents=True)
    line = f"deb-src {_debian_mirror()} {DEBIAN_RELEASE} main\n"
    Path(folder.name, "sources.list").write_text(line)
    _run("apt-get", *_apt_options(folder), "update")
    return folder


def _apt_options(folder: tempfile.TemporaryDirectory[str]) -> list[str]:
    settings = {
        "Etc::SourceList": f"{folder.name}/sources.list",
        "Etc::SourceParts": "-",
        "State::Lists": f"{folder.name}/lists",
        "Cache": folder.name,
    }
    return [f"-oDir::{name}={value}" for name, value in settings.items()]


@cache
def private_mirrors() -> set[str]:
    """Returns the private addresses of this host's package mirrors, which Treadle must be told."""
    urls = [_run("npm", "config", "get", "registry"), *mirrors.variables().values()]
    hosts = {urlsplit(url).hostname for each in urls for url in each.replace(",", " ").split()}
    found = {socket.gethostbyname(host) for host in hosts if host}
    return {f"{address}/32" for address in found if not ipaddress.ip_address(address).is_global}


def _run(*argv: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, argv))} failed:\n{done.stderr[-2000:]}")
    return done.stdout
