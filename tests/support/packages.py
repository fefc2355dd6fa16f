"""A company's package mirror and proxy, on loopback. The wheels are those installed here."""

import json
import select
import socket
import socketserver
import subprocess
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler
from importlib.metadata import distribution

from tests.support.git import git, make_repository
from tests.support.servers import HttpServer, TcpServer

# Not 127.0.0.1, which inside a sandbox is the sandbox's own.
ADDRESS = "127.0.0.2"


@contextmanager
def mirror(folder):
    """Yields host:port. Its certificate, `folder/ca.pem`, is its own authority."""
    # Through a proxy, npm checks the certificate of an IP address against the name localhost.
    names = f"subjectAltName=IP:{ADDRESS},DNS:localhost"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=mirror -addext {names}"
    files = ["-keyout", folder / "key.pem", "-out", folder / "ca.pem"]
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    server = HttpServer(partial(Handler, directory=folder), ADDRESS)
    server.use_tls(folder / "ca.pem", folder / "key.pem")
    with server:
        yield f"{ADDRESS}:{server.server_port}"


def add_wheel(folder, name):
    installed = distribution(name)
    (folder / name).mkdir()
    wheel = folder / name / f"{name.replace('-', '_')}-{installed.version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in installed.files:
            if not {"..", "__pycache__"} & set(file.parts) and file.suffix != ".po":
                archive.write(installed.locate_file(file), str(file))


def add_npm_package(folder, host, name, code, *, is_program=False):
    facts = {"name": name, "version": "1.0.0"} | ({"bin": {name: "index.js"}} if is_program else {})
    (folder / "package").mkdir()
    (folder / "package/package.json").write_text(json.dumps(facts))
    (folder / "package/index.js").write_text(code)
    subprocess.run(["tar", "-czf", f"{name}.tgz", "package"], cwd=folder, check=True)
    versions = {"1.0.0": facts | {"dist": {"tarball": f"https://{host}/{name}.tgz"}}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    (folder / name).write_text(json.dumps(listing))


def add_git_repository(folder, name, files):
    git(make_repository(folder / name, files), "update-server-info")


@contextmanager
def company_proxy(heard):
    """Tunnels to the mirror's address only, and appends each request's head to `heard`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            head = self.request.recv(65536).decode()
            heard.append(head)
            port = int(head.split()[1].rpartition(":")[2])
            with socket.create_connection((ADDRESS, port)) as server:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {server: self.request, self.request: server}
                while ready := select.select(list(other), [], [], 60)[0]:
                    if not (data := ready[0].recv(65536)):
                        break
                    other[ready[0]].sendall(data)

    with TcpServer((ADDRESS, 0), Handler) as server:
        yield f"{ADDRESS}:{server.server_address[1]}"
