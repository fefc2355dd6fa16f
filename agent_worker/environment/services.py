"""Runs PostgreSQL, MySQL and Redis on a sandbox's loopback, and says how to reach them."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from agent_worker.environment.definition import Service
from agent_worker.environment.guest_call import PYTHON, TOOLS, installing, program
from agent_worker.sandbox.guest_sandbox import AGENT_ID
from agent_worker.sandbox.protocol import STATE

HOST = "127.0.0.1"
RESTART = "/tmp/start-services"
# Outside the work tree and the home folder, so it is in no diff, checkpoint or cached setup.
DATA = f"{STATE}/services"
TITLES = {"postgresql": "PostgreSQL", "mysql": "MySQL", "redis": "Redis"}
_PORTS = {"postgresql": 5432, "mysql": 3306, "redis": 6379}


def setup_script(services: Sequence[Service]) -> str:
    """Returns a line of Bash that goes before a setup script, and installs the servers."""
    # With the default account, so that the project's port or password cannot fail an install.
    kinds = [Service(name=name) for name in sorted({each.name for each in services})]
    return installing("services", **_order(kinds)) if kinds else ""


def start_script(services: Sequence[Service]) -> str:
    """Returns a line of Bash that starts each server that is not running, and waits for it."""
    if not services:
        return ""
    source = program("services", "start", tools=TOOLS, **_order(services))
    # Kept as a program, with which the agent can bring back a server that has ended.
    write = f"printf '#!%s %s\\n%s' {PYTHON} {source} >{RESTART}.$$"
    return f"{write} && chmod +x {RESTART}.$$ && mv {RESTART}.$$ {RESTART} && {RESTART} || exit; "


def variables(services: Sequence[Service]) -> dict[str, str]:
    """Returns the usual variables. Where two services would set one, the first does."""
    found: dict[str, str] = {}
    for service in _complete(services):
        found = _variables(service) | found
    return found


def describe(services: Sequence[Service]) -> list[str]:
    """Returns what the model is told. Names and passwords are only in the variables."""
    sentences, taken = [], set[str]()
    for service in _complete(services):
        names = [name for name in _variables(service) if name not in taken]
        taken.update(names)
        settings = f" Its settings are in {', '.join(names)}." if names else ""
        sentences.append(f"{TITLES[service.name]} runs on {HOST}:{service.port}.{settings}")
    if sentences:
        sentences.append(
            "Each new sandbox starts these servers with no data. "
            f"If one has stopped, run {RESTART}. Their logs are in {DATA}."
        )
    return sentences


def _complete(services: Sequence[Service]) -> list[Service]:
    """Fills in the defaults, which follow the servers' container images."""
    completed = []
    for service in services:
        user, password, database = service.user, service.password, service.database
        if service.name == "postgresql":
            user = user or "postgres"
            password, database = password or "postgres", database or user
        elif service.name == "mysql":
            user, database = user or "root", database or "test"
        else:
            user = user or ("default" if password else "")  # Or redis-cli refuses the URL.
            database = database if re.fullmatch(r"[0-9]{1,4}", database) else "0"
        fields = {"user": user, "password": password, "database": database}
        completed.append(
            service.model_copy(update=fields | {"port": service.port or _PORTS[service.name]})
        )
    return list(dict.fromkeys(completed))


def _order(services: Sequence[Service]) -> dict[str, object]:
    completed = [service.model_dump() for service in _complete(services)]
    return {"state": DATA, "agent": AGENT_ID, "services": completed}


def _variables(service: Service) -> dict[str, str]:
    user, password, database = service.user, service.password, service.database
    port = str(service.port)
    login = quote(user, safe="") + (f":{quote(password, safe='')}" if password else "")
    url = f"{service.name}://{login}{'@' if login else ''}{HOST}:{port}/{quote(database, safe='')}"
    if service.name == "postgresql":
        place = {"DATABASE_URL": url, "PGHOST": HOST, "PGPORT": port}
        return place | {"PGUSER": user, "PGPASSWORD": password, "PGDATABASE": database}
    if service.name == "mysql":
        place = {"DATABASE_URL": url, "MYSQL_URL": url, "MYSQL_HOST": HOST, "MYSQL_PORT": port}
        account = {"MYSQL_USER": user, "MYSQL_PASSWORD": password, "MYSQL_DATABASE": database}
        # The names that MySQL's own clients read.
        own = {"MYSQL_TCP_PORT": port, "MYSQL_UNIX_PORT": f"/tmp/mysql-{port}.sock"}
        return place | account | own | {"MYSQL_PWD": password}
    found = {"REDIS_URL": url, "REDIS_HOST": HOST, "REDIS_PORT": port}
    return found | ({"REDIS_PASSWORD": password} if password else {})
