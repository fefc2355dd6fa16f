"""Real servers on loopback, each for the length of a `with` block."""

import base64
import getpass
import os
import shutil
import signal
import ssl
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import ThreadingTCPServer

import psutil

from tests.support import eventually, free_port, listening, program
from tests.support.git import ENV


def data_folder():
    """A temporary folder for a server, in memory if there is room.

    On a disk, syncing and deleting its thousands of files takes longer than many tests do.
    """
    with suppress(OSError):
        memory = os.statvfs("/dev/shm")
        room = min(memory.f_bavail * memory.f_frsize, psutil.virtual_memory().available)
        if room > 4 * 1024**3 and not memory.f_flag & os.ST_NOEXEC:
            return tempfile.TemporaryDirectory(prefix="treadle-", dir="/dev/shm")
    return tempfile.TemporaryDirectory(prefix="treadle-", dir="/tmp")


@contextmanager
def running(argv, ready, end=signal.SIGTERM, **options):
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, **options) as process:
        try:
            eventually(lambda: process.poll() is not None or ready(), 120)
            assert process.poll() is None, f"{argv[0]} did not start"
            yield process
        finally:
            process.send_signal(end)


def _signal(processes, number):
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            each.send_signal(number)


class Restartable(ExitStack):
    def __init__(self, url, *arguments, **options):
        super().__init__()
        self.url = url
        self._running = lambda: running(*arguments, **options)
        self.start()

    def start(self):
        self.process = self.enter_context(self._running())

    @contextmanager
    def frozen(self):
        """It still accepts connections meanwhile, and answers nothing."""
        first = psutil.Process(self.process.pid)
        first.suspend()
        family = [first, *first.children()]
        try:
            _signal(family, signal.SIGSTOP)
            yield
        finally:
            _signal(family, signal.SIGCONT)

    def restart(self, pause=0):
        self.close()
        time.sleep(pause)
        self.start()


def postgres_tools():
    return Path(program("/usr/lib/postgresql/*/bin/initdb", "initdb")).parent


@contextmanager
def postgres(durable=True):
    """Yields the URL, less a database's name. If `durable`, its data is always on a disk."""
    with postgres_server(durable) as server:
        yield server.url


@contextmanager
def postgres_server(durable=True, inside=None, settings=("log_min_messages=panic",), log=None):
    tools, port = postgres_tools(), free_port()
    with tempfile.TemporaryDirectory(dir=inside) if durable else data_folder() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        init = [tools / "initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(init, check=True, capture_output=True, **options)
        check = [tools / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "test"]
        argv = [tools / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", folder]
        argv += [f"--{each}" for each in settings]
        url, ready = f"postgres://test@127.0.0.1:{port}", lambda: subprocess.call(check) == 0
        with Restartable(url, argv, ready, signal.SIGINT, stderr=log, **options) as server:
            server.is_ready = ready
            yield server


@contextmanager
def pgbouncer(postgres_url, pool_size=3):
    """Yields the URL of a pooler in transaction mode, which hands out its sessions in turn."""
    port, behind = free_port(), postgres_url.rpartition(":")[2]
    settings = f"""[databases]
* = host=127.0.0.1 port={behind} user=test
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {pool_size}
server_round_robin = 1
"""
    with tempfile.NamedTemporaryFile("w", suffix=".ini", dir="/tmp") as file:
        print(settings, file=file, flush=True)
        os.fchmod(file.fileno(), 0o644)
        argv = [program("/usr/sbin/pgbouncer", "pgbouncer"), "-q", file.name]
        options = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses root.
        with running(argv, lambda: listening(port), signal.SIGKILL, **options):
            yield f"postgres://test@127.0.0.1:{port}"


@contextmanager
def redis():
    with redis_server() as server:
        yield server.url


def redis_server(certificate=None):
    port = free_port()
    argv = [program("redis-server", "valkey-server"), "--bind", "127.0.0.1", "--port", str(port)]
    url = f"redis://127.0.0.1:{port}/0"
    if certificate:
        argv += ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
        argv += ["--tls-cert-file", certificate, "--tls-key-file", certificate]
        url = url.replace("redis:", "rediss:")
    return Restartable(url, [*argv, "--save", ""], lambda: listening(port))


@contextmanager
def sshd(folder):
    """Yields the start of a URL, and the file of the keys that may sign in."""
    port, keys, host_key = free_port(), folder / "authorized_keys", folder / "host_key"
    keys.touch()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", host_key], check=True)
    with suppress(PermissionError):
        Path("/run/sshd").mkdir(exist_ok=True)  # Run by root, sshd insists on this.
    settings = [f"AuthorizedKeysFile={keys}", f"ListenAddress=127.0.0.1:{port}", "PidFile=none"]
    settings += ["StrictModes=no", "PasswordAuthentication=no", "KbdInteractiveAuthentication=no"]
    argv = [program("sshd", "/usr/sbin/sshd"), "-D", "-f", os.devnull, "-h", host_key]
    with running([*argv, *(f"-o{each}" for each in settings)], lambda: listening(port)):
        yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}", keys


class Serving:
    """For a server of the standard library: it answers on a thread, during a `with` block."""

    daemon_threads = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class HttpServer(Serving, ThreadingHTTPServer):
    def __init__(self, handler, address="127.0.0.1"):
        super().__init__((address, 0), handler)

    def use_tls(self, *certificate):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)


class TcpServer(Serving, ThreadingTCPServer):
    pass


class Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(EOFError):
            super().handle()

    def read_body(self):
        """Drops a request that a killed sender cut off, as a real server would."""
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise EOFError
        return body

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class GitServer(HttpServer):
    """`git http-backend` over TLS, for the repositories in `root`."""

    def __init__(self, root, token, certificate):
        super().__init__(GitHandler)
        self.use_tls(certificate)
        self.root, self.token = root, token
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.redirect_to = None
        self.passwords = []


def make_certificate(path, address="127.0.0.1"):
    request = f"req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:{address}"
    argv = ["openssl", *request.split(), "-keyout", path, "-out", path]
    subprocess.run(argv, check=True, capture_output=True)
    return path


class GitHandler(Handler):
    def do_GET(self):
        basic = self.headers.get("Authorization", "").removeprefix("Basic ")
        password = base64.b64decode(basic).decode().partition(":")[2]
        self.server.passwords += [password] if password else []
        if self.server.redirect_to:
            reply = (
                f"Status: 302\r\nLocation: {self.server.redirect_to}{self.path}\r\n\r\n".encode()
            )
        elif password != self.server.token:
            reply = b'Status: 401\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n'
        else:
            reply = self._backend()
        self.pass_on(reply)

    def pass_on(self, reply):
        """What a CGI program has printed."""
        head, _, body = reply.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.reply(int(headers.pop("Status", "200")[:3]), headers, body)

    def _backend(self):
        path, _, query = self.path.partition("?")
        env = ENV | {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.read_body()
        return subprocess.run(
            ["git", "http-backend"], env=env, input=body, capture_output=True
        ).stdout


@contextmanager
def http_server(answer):
    """`answer` turns a handler into the body of its reply. Yields host:port."""

    class Answering(Handler):
        def do_GET(self):
            self.reply(200, {}, answer(self))

    with HttpServer(Answering) as server:
        yield f"127.0.0.1:{server.server_port}"


def echo_server():
    return http_server(lambda h: h.read_body() or b"reached")
