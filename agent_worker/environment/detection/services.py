"""Works out which servers the tests need, from CI, Compose files and dependencies."""

import re
from collections.abc import Iterable
from posixpath import dirname, join
from typing import Literal

from agent_worker.environment.definition import Service
from agent_worker.environment.detection.ci import MAX_CONTAINERS, Container
from agent_worker.environment.detection.tree import Tree
from agent_worker.environment.detection.values import strings, table, text, variables

Name = Literal["postgresql", "mysql", "redis"]

MAX_SETTING = 200
_IMAGES: dict[Name, str] = {
    "postgresql": r"postgres(ql)?|postgis|pgvector|timescaledb",
    "mysql": r"mysql(-server)?|mariadb",
    "redis": r"redis(-stack(-server)?)?|valkey",
}
_PORTS = {"postgresql": "5432", "mysql": "3306", "redis": "6379"}
_OTHER_SERVERS = re.compile(
    r"mongo|elasticsearch|opensearch|rabbitmq|kafka|memcached|minio|localstack|cassandra"
    r"|clickhouse|mssql|neo4j|nats"
)
# Clients that are of no use without their server.
_CLIENTS: dict[Name, str] = {
    "postgresql": r"psycopg2?(-binary)?|asyncpg|pg8000|pg|postgres|pg-promise|tokio-postgres"
    r"|.*/(lib/pq|jackc/pgx(/v\d+)?)",
    "mysql": r"mysqlclient|pymysql|aiomysql|mysql-connector-python|mysql2?|.*/go-sql-driver/mysql",
    "redis": r"(io|aio|django-|channels-)?redis|redis-client|rq|arq|bull(mq)?|sidekiq|resque"
    r"|.*/(go-redis(/redis)?(/v\d+)?|redigo)",
}


def compose_containers(tree: Tree, folders: Iterable[str]) -> list[Container]:
    """Lists the known servers of the Compose files beside the projects, those for tests first."""
    stems = [f"{a}compose{b}" for b in (".test", "", ".dev") for a in ("", "docker-")]
    names = [stem + ending for stem in stems for ending in (".yml", ".yaml")]
    places = {"", ".devcontainer", "docker", *folders}
    places |= {join(folder, "tests") for folder in places}
    paths = [path for name in names for path in tree.named(name) if dirname(path) in places]
    found = []
    for path in paths:
        for host, service in table(tree.yaml(path), "services").items():
            image = text(service, "image")
            if _provided(image) or _OTHER_SERVERS.search(image):
                given = {k: _default(v) for k, v in variables(service, "environment").items()}
                ports = [_default(port) for port in strings(service, "ports")]
                found.append(Container([host], image, given, ports))
    return found[:MAX_CONTAINERS]


def find_services(tree: Tree, containers: list[Container], packages: set[str]) -> list[Service]:
    found: dict[Name, Service] = {}
    for container in containers:
        if name := _provided(container.image):
            found.setdefault(name, _service(name, container))
        elif container.image and "$" not in container.image:
            tree.missing.append(f"The tests may need {container.image}, which Treadle cannot run.")
    for name, clients in _CLIENTS.items():
        if any(re.fullmatch(clients, package) for package in packages):
            found.setdefault(name, Service(name=name))
    ports = [each.port or int(_PORTS[each.name]) for each in found.values()]
    if len(set(ports)) < len(ports):
        return [each.model_copy(update={"port": None}) for each in found.values()]
    return list(found.values())


def on_loopback(value: str, containers: list[Container]) -> str:
    """Points a variable that is a provided service's host, or a URL of it, at the loopback."""
    for host in {host for each in containers if _provided(each.image) for host in each.hosts}:
        value = re.sub(rf"(^|@|//){re.escape(host)}(?=$|:\d+($|[/?])|/)", r"\g<1>127.0.0.1", value)
    return value


def _provided(image: str) -> Name | None:
    last = re.split("[:@]", image)[0].rpartition("/")[2]
    return next((name for name, images in _IMAGES.items() if re.fullmatch(images, last)), None)


def _default(value: str) -> str:
    """Replaces Compose's ${NAME:-default} with the default."""
    return re.sub(r"\$\{\w+:?-([^${}]*)\}", r"\1", value)


def _service(name: Name, container: Container) -> Service:
    def setting(*endings: str) -> str:
        prefixes = {"postgresql": ["POSTGRES"], "mysql": ["MYSQL", "MARIADB"], "redis": []}[name]
        given = (container.variables.get(f"{a}_{b}", "") for b in endings for a in prefixes)
        usable = (x for x in given if len(x) <= MAX_SETTING and not re.search(r"\$[{A-Z]", x))
        return next(filter(None, usable), "")

    mapped = re.search(rf"(?:^|[ :])(\d{{4,5}}):{_PORTS[name]}\b", " ".join(container.ports))
    moved = mapped and mapped[1] != _PORTS[name] and 1024 <= int(mapped[1]) < 65536
    user = setting("USER")
    return Service(
        name=name,
        port=int(mapped[1]) if mapped and moved else None,
        user=user,
        password=setting("PASSWORD", "ROOT_PASSWORD"),
        # As in PostgreSQL's image, where the database is named after the user.
        database=setting("DB", "DATABASE") or (user if name == "postgresql" else ""),
    )
