"""Installs database servers in a setup, and starts them in a sandbox.

The setup makes each server's empty data folder once, and every sandbox starts from a copy of it.
"""

from __future__ import annotations

import fcntl
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_worker.environment.guest.toolbox import (
    Failed,
    Toolbox,
    dotted,
    end_of,
    run,
    say,
    version_in,
)

READY_SECONDS = 90
LOCALE = "en_US.utf8"
# It goes with the sandbox, as the processes do.
RUNNING = Path("/tmp/treadle-services")


def identity(pid: str) -> str:
    """Returns a process's number and start time, as numbers are reused, or "" if it has ended."""
    state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return "" if state == "Z" else f"{pid}\n{fields[18]}"


class Server:
    title = ""
    programs: tuple[str, ...] = ()
    """The names that the server's program can have."""
    clients: tuple[str, ...] = ()
    """Programs to put on the PATH, each with the other names that it can have."""
    packages: tuple[str, ...] = ()

    def __init__(self, tools: Path, state: Path, service: dict[str, Any]) -> None:
        self.name, self.port = service["name"], str(service["port"])
        self.user, self.password = service["user"], service["password"]
        self.database = service["database"]
        self.prefix: Path = tools / self.name
        label = f"{self.name}-{self.port}"
        self.data, self.log = state / label, state / f"{label}.log"
        self.pid, self.prepared = RUNNING / f"{label}.pid", RUNNING / f"{label}.prepared"

    def find(self, *names: str) -> Path:
        """Returns a program from the setup's own installation, or else from the system."""
        debian = Path("/usr/lib/postgresql").glob("*/bin")
        newest = sorted(debian, key=lambda each: float(each.parent.name), reverse=True)
        path = ":".join(map(str, [*newest, os.environ["PATH"], "/usr/sbin", "/usr/libexec"]))
        for folders in (str(self.prefix / "bin"), path):
            for name in names:
                found = shutil.which(name, path=folders)
                if found:
                    return Path(found)
        raise Failed(f"The sandbox has no {' or '.join(names)}.")

    def product(self) -> tuple[str, list[int]]:
        printed = run(self.find(*self.programs), "--version")
        others = [name for name in ("MariaDB", "Valkey") if name in printed]
        return [*others, self.title][0], version_in(printed) or [0, 0, 0]

    def template(self) -> Path:
        """Names the empty data folder for the version, since the host can upgrade its server."""
        return self.prefix.with_name(f"{self.name}-{dotted(self.product()[1])}-empty")

    def provide(self) -> None:
        """Adds to the setup's tools what the server needs beside its programs."""

    def initialise(self) -> None:
        self.data.mkdir()

    def command(self) -> list[str | Path]:
        raise NotImplementedError

    def ask(self) -> None:
        """Raises Failed unless the server answers."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Creates the user and the database."""

    def is_alive(self) -> bool:
        with suppress(OSError):
            known = self.pid.read_text()
            return bool(known) and identity(known.partition("\n")[0]) == known
        return False

    def stop(self) -> None:
        if self.is_alive():
            os.kill(int(self.pid.read_text().split()[0]), signal.SIGTERM)
        deadline = time.monotonic() + READY_SECONDS
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(0.02)

    def launch(self, template: Path) -> None:
        if not self.prepared.exists():  # A new sandbox, or a start that was interrupted.
            self.stop()
            shutil.rmtree(self.data, ignore_errors=True)
            if template.exists():
                run("cp", "-R", template, self.data)
            else:
                self.initialise()
            self.data.chmod(0o700)
        if self.is_alive():
            return
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", int(self.port))) == 0:
                raise Failed(f"Another program is using port {self.port}.")
        with self.log.open("wb") as log:
            process = subprocess.Popen(
                self.command(),
                cwd=self.data,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid.write_text(identity(str(process.pid)))

    def wait(self) -> None:
        deadline = time.monotonic() + READY_SECONDS
        while True:
            try:
                self.ask()
                break
            except Failed as error:
                log = end_of(self.log.read_text(errors="replace").strip())
                if not self.is_alive():
                    raise Failed(f"Its log ends:\n{log}") from None
                if time.monotonic() > deadline:
                    raise Failed(f"It does not answer: {error}\nIts log ends:\n{log}") from None
            time.sleep(0.05)
        if not self.prepared.exists():
            self.prepare()
            self.prepared.touch()


class PostgreSQL(Server):
    title, programs, packages = "PostgreSQL", ("postgres",), ("postgresql=17",)
    clients = ("psql", "createdb", "createuser", "dropdb", "pg_dump", "pg_isready", "pg_restore")

    @property
    def locales(self) -> Path:
        return self.prefix.with_name("locales")

    def provide(self) -> None:
        """Compiles the locale of PostgreSQL's image, where the sandbox has only its source."""
        with suppress(Failed, OSError):
            if LOCALE not in run("locale", "-a").split():
                self.locales.mkdir(exist_ok=True)
                run("localedef", "-i", "en_US", "-f", "UTF-8", self.locales / LOCALE)

    def program(self, name: str) -> list[str | Path]:
        if (self.locales / LOCALE / "LC_COLLATE").exists():
            return ["env", f"LOCPATH={self.locales}:/usr/lib/locale", self.find(name)]
        return [self.find(name)]

    def initialise(self) -> None:
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        try:
            run(*self.program("initdb"), *options, "--locale=en_US.UTF-8", self.data)
        except Failed:
            run(*self.program("initdb"), *options, "--locale=C.UTF-8", self.data)

    def command(self) -> list[str | Path]:
        # The data is thrown away, so it need not survive a power cut.
        settings = ["-F", "-c", "full_page_writes=off", "-c", "shared_buffers=32MB"]
        place = ["-p", self.port, "-k", "/tmp"]
        return [*self.program("postgres"), "-D", self.data, *place, *settings]

    @property
    def place(self) -> list[str]:
        return ["-h", "127.0.0.1", "-p", self.port, "-U", "postgres", "-d", "postgres"]

    def ask(self) -> None:
        run(self.find("pg_isready"), *self.place)

    def prepare(self) -> None:
        script = """
            SELECT format('CREATE ROLE %I', :'user') WHERE :'user'::name <> 'postgres' \\gexec
            ALTER ROLE :"user" LOGIN SUPERUSER CREATEDB CREATEROLE PASSWORD :'password';
            SELECT format('CREATE DATABASE %I OWNER %I', :'database', :'user')
            WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'database'::name) \\gexec
        """
        values = {"user": self.user, "password": self.password, "database": self.database}
        options = [f"--set={name}={value}" for name, value in values.items()]
        run(self.find("psql"), "-Xq", "-vON_ERROR_STOP=1", *self.place, *options, stdin=script)


class MySQL(Server):
    title, programs = "MySQL", ("mariadbd", "mysqld")
    packages = ("mysql-server=8.4", "mysql-client=8.4")
    clients = ("mysql mariadb", "mysqladmin mariadb-admin", "mysqldump mariadb-dump")

    def options(self) -> list[str]:
        # Small files, since each sandbox copies them.
        small = ["--innodb-log-file-size=8M", "--innodb-buffer-pool-size=64M"]
        return ["--no-defaults", f"--datadir={self.data}", *small, "--performance-schema=off"]

    def initialise(self) -> None:
        if self.product()[0] == "MariaDB":
            installer = self.find("mariadb-install-db", "mysql_install_db")
            accounts = ["--auth-root-authentication-method=normal", "--skip-test-db"]
            run(installer, *self.options(), *accounts, "--skip-name-resolve", "--force")
        else:
            run(self.find(*self.programs), *self.options(), "--initialize-insecure")

    def command(self) -> list[str | Path]:
        place = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.socket}"]
        quick = ["--skip-log-bin", "--innodb-flush-log-at-trx-commit=2", "--loose-mysqlx=off"]
        other = ["--character-set-server=utf8mb4", "--secure-file-priv=", "--pid-file=server.pid"]
        return [self.find(*self.programs), *self.options(), *place, *quick, *other]

    @property
    def socket(self) -> str:
        return f"/tmp/mysql-{self.port}.sock"

    def client(self, *names: str) -> list[str | Path]:
        place = ["--no-defaults", "--protocol=socket", f"--socket={self.socket}"]
        return [self.find(*names), *place, "--user=root", "--password="]

    def ask(self) -> None:
        run(*self.client("mariadb-admin", "mysqladmin"), "ping")  # A refused login counts too.

    def prepare(self) -> None:
        user, password = (text.replace("'", "''") for text in (self.user, self.password))
        script = f"CREATE DATABASE IF NOT EXISTS `{self.database.replace('`', '``')}`;\n"
        # One password for all, since the client sends MYSQL_PWD for any user, by default agent.
        for name, host in itertools.product((user, "root", "agent"), ("127.0.0.1", "localhost")):
            account = f"'{name}'@'{host}'"
            script += f"""CREATE USER IF NOT EXISTS {account};
                GRANT ALL ON *.* TO {account} WITH GRANT OPTION;
                ALTER USER {account} IDENTIFIED BY '{password}';\n"""
        literal = "--init-command=SET sql_mode = 'NO_BACKSLASH_ESCAPES'"
        options = ["--binary-mode", "--default-character-set=utf8mb4", literal]
        run(*self.client("mariadb", "mysql"), *options, stdin=script)


class Redis(Server):
    title, programs, packages = "Redis", ("redis-server", "valkey-server"), ("redis-server=7",)
    clients = ("redis-cli valkey-cli",)

    def command(self) -> list[str | Path]:
        def quoted(text: str) -> str:
            return '"' + "".join(f"\\x{byte:02x}" for byte in text.encode()) + '"'

        lines = [f"port {self.port}", "bind 127.0.0.1 -::1", 'save ""']
        lines.append(f"databases {max(16, int(self.database) + 1)}")
        if self.user not in ("", "default"):
            login = quoted(f">{self.password}") if self.password else "nopass"
            lines.append(f"user {quoted(self.user)} on {login} ~* &* +@all")
        elif self.password:
            lines.append(f"requirepass {quoted(self.password)}")
        (self.data / "redis.conf").write_text("\n".join(lines))
        return [self.find(*self.programs), self.data / "redis.conf"]

    def ask(self) -> None:
        try:
            with socket.create_connection(("127.0.0.1", int(self.port)), 5) as connection:
                connection.sendall(b"PING\r\n")
                reply = connection.recv(100)
        except OSError as error:
            raise Failed(str(error)) from None
        if not reply.startswith((b"+PONG", b"-NOAUTH")):
            raise Failed(reply.decode(errors="replace"))


SERVERS = {"postgresql": PostgreSQL, "mysql": MySQL, "redis": Redis}


def leave_root(folder: Path, agent: int) -> None:
    """Makes the folders. In a container's setup it then becomes the agent: servers refuse root."""
    for each in (folder, RUNNING):
        each.mkdir(exist_ok=True)
        if os.geteuid() == 0:
            os.chown(each, agent, agent)
    if os.geteuid() == 0:
        os.setgroups([])
        os.setresgid(agent, agent, 0)
        os.setresuid(agent, agent, 0)  # A program that it starts cannot go back.
    # The project's settings for clients, such as PGSSLMODE, are not for ours.
    for name in [name for name in os.environ if name.startswith(("PG", "MYSQL"))]:
        del os.environ[name]


def make_template(server: Server, agent: int) -> None:
    """Makes the empty data folder, and proves that the server starts on it."""
    was_root = os.geteuid() == 0
    leave_root(server.data.parent, agent)
    draft = server.data.with_name("draft")
    try:
        for folder in (server.data, draft):
            shutil.rmtree(folder, ignore_errors=True)
        server.product()
        server.initialise()
        server.data.rename(draft)
        server.launch(draft)
        server.wait()
    finally:
        server.stop()
        server.prepared.unlink(missing_ok=True)
        if was_root:
            os.setresuid(0, 0, 0)
            os.setresgid(0, 0, 0)
    run("mv", "-T", draft, server.template())
    shutil.rmtree(server.data)


def install(box: Toolbox, server: Server, agent: int) -> None:
    server.provide()
    try:
        make_template(server, agent)
    except Failed as error:
        say(f"{error}\nInstalling {server.title}")
        shutil.rmtree(server.prefix, ignore_errors=True)
        box.from_conda(server.prefix, *server.packages)
        make_template(server, agent)
    for names in map(str.split, server.clients):
        with suppress(Failed):
            box.link(server.find(*names).resolve(), names[0])
    product, version = server.product()
    box.record(server.name, product, version)
    role = "is installed" if product == server.title else f"stands in for {server.title}"
    say(f"{product} {dotted(version[:2] if product == 'PostgreSQL' else version)} {role}.")


def set_up(
    tools: str, channel: str, state: str, agent: int, services: list[dict[str, Any]]
) -> None:
    with Toolbox(tools, channel) as box:
        for service in services:
            server = SERVERS[service["name"]](box.folder, Path(state), service)
            if box.writable and not any(box.folder.glob(f"{server.name}-*-empty")):
                try:
                    install(box, server, agent)
                except Failed as error:
                    raise Failed(f"{server.title} could not be set up. {error}") from None


def start(tools: str, state: str, agent: int, services: list[dict[str, Any]]) -> None:
    leave_root(Path(state), agent)
    servers = [SERVERS[each["name"]](Path(tools), Path(state), each) for each in services]
    failed = []
    with (RUNNING / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for server in servers:
            try:
                server.launch(server.template())
                server.wait()
                say(f"{server.product()[0]} is running on port {server.port}.")
            except (Failed, OSError) as error:
                say(f"{server.title} could not start. {error}")
                failed.append(server)
    sys.exit(1 if failed else 0)
