"""A mirror of conda-forge on loopback, and the running of a setup that may reach only that."""

import hashlib
import io
import json
import tarfile
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass

from platformdirs import user_cache_path

from agent_worker.environment import scripts
from agent_worker.lib.stop import Stop
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.protocol import CERTIFICATES, Command, Rights
from tests.support import missing, packages

_FETCHED = user_cache_path("treadle-tests") / "conda-packages"


@dataclass
class Mirror:
    host: str
    certificate: str

    @property
    def variables(self):
        trust = dict.fromkeys(["SSL_CERT_FILE", "PIP_CERT", "npm_config_cafile"], CERTIFICATES)
        names = ["CONDA_CHANNEL_ALIAS", "PIP_INDEX_URL", "npm_config_registry"]
        return trust | dict.fromkeys(names, f"https://{self.host}")


@contextmanager
def mirror(folder, made=()):
    """Serves micromamba, PostgreSQL and Redis, and each (name, version, {program: script})."""
    if not (_FETCHED / "complete").exists():
        missing("conda packages, which scripts/setup --dev fetches")
    channel = folder / "conda-forge"
    records = [_link(channel, file) for file in _FETCHED.glob("**/info/repodata_record.json")]
    (channel / "noarch").mkdir(exist_ok=True)
    records += [_make(channel, *package) for package in made]
    for subdir in channel.iterdir():
        listing = {"info": {"subdir": subdir.name}, "packages": {}, "packages.conda": {}}
        for record in records:
            if record["subdir"] == subdir.name:
                kind = "packages.conda" if record["fn"].endswith(".conda") else "packages"
                listing[kind][record["fn"]] = record
        (subdir / "repodata.json").write_text(json.dumps(listing))
    with packages.mirror(folder) as host:
        yield Mirror(host, (folder / "ca.pem").read_text())


def _link(channel, file):
    record = json.loads(file.read_text())
    (channel / record["subdir"]).mkdir(parents=True, exist_ok=True)
    (channel / record["subdir"] / record["fn"]).symlink_to(file.parents[2] / record["fn"])
    return {name: value for name, value in record.items() if name not in ("url", "channel")}


def _make(channel, name, version, programs):
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": []}
    record |= {"subdir": "noarch", "noarch": "generic", "fn": f"{name}-{version}-0.tar.bz2"}
    files = {f"bin/{program}": f"#!/bin/sh\n{script}\n" for program, script in programs.items()}
    files |= {"info/files": "\n".join(files), "info/index.json": json.dumps(record)}
    path = channel / "noarch" / record["fn"]
    with tarfile.open(path, "w:bz2") as archive:
        for inside, text in files.items():
            member = tarfile.TarInfo(inside)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return record | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def run(sandbox, script):
    """Runs a script as a setup or a resume script is. Returns its exit code and output."""
    finished = sandbox.run(Command(["bash", "-ec", script], 300))
    return finished.exit_code, finished.head.decode()


def set_up(backend, script, mirror=None):
    """Runs a setup that must succeed. Returns its log, its snapshot and its variables."""
    hosts, name = [mirror.host] if mirror else [], f"setup-{uuid.uuid4()}"
    access = {"variables": mirror.variables, "certificates": mirror.certificate} if mirror else {}
    spec = Spec(f"scratch-{name}", setting_up=True, **access)
    with closing(backend.sandbox(spec, Egress(hosts))) as sandbox:
        sandbox.set_rights(Rights(hosts=frozenset(hosts)))
        code, log = run(sandbox, scripts.recording_path(script))
        assert code == 0, log
        path = scripts.recorded_path(sandbox, [], Stop())
        sandbox.keep_as(name)
    return log, name, {"PATH": path}
