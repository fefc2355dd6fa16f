"""What a team's install has used so far: CPU by part, and the traffic of PostgreSQL and Redis."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import psycopg
import redis

from benchmarks.service import Service
from tests.support import servers

_TRAFFIC = """
    SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint, sum(calls),
        (pg_current_wal_lsn() - '0/0') / 1024
    FROM pg_stat_statements WHERE query !~ '^(BEGIN|COMMIT|SAVEPOINT|RELEASE)'
"""


class Servers:
    def __init__(self, postgres: servers.Restartable, broker: servers.Restartable) -> None:
        self._postgres, self._broker = postgres, broker
        self.settings = {"DATABASE_URL": f"{postgres.url}/postgres", "REDIS_URL": broker.url}

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.settings["DATABASE_URL"], autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def used(self, treadle: Service) -> dict[str, float]:
        """Returns counters that only grow, by their names in the benchmark's table."""
        web, *workers = (process.pid for process in treadle.processes)
        cpu = {
            "the web process": _cpu_ms(web),
            "workers": sum(_cpu_ms(pid, alone=True) for pid in workers),
            "sandboxes and git": sum(_cpu_ms(pid) - _cpu_ms(pid, alone=True) for pid in workers),
            "PostgreSQL": _cpu_ms(self._postgres.process.pid),
            "Redis": _cpu_ms(self._broker.process.pid),
        }
        everything = _cpu_ms(os.getpid())
        cpu |= {"the model and clients": everything - sum(cpu.values()), "all": everything}
        ((commits, queries, written),) = self.query(_TRAFFIC)
        seen = self._redis_info()
        return {f"CPU ms of {name}": value for name, value in cpu.items()} | {
            "Commits that write": commits,
            "Queries, with checks of foreign keys": float(queries),
            "kB of write-ahead log": float(written),
            "Redis commands": seen["total_commands_processed"],
            "Redis kB": (seen["total_net_input_bytes"] + seen["total_net_output_bytes"]) / 1024,
        }

    def held(self, treadle: Service) -> dict[str, int]:
        """Returns what is open at this moment."""
        ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'treadle%'"
        workers = [psutil.Process(process.pid) for process in treadle.processes[1:]]
        return {
            "PostgreSQL connections": self.query(ours)[0][0],
            "Redis connections": self._redis_info()["connected_clients"] - 1,
            "Workers' threads": sum(each.num_threads() for each in workers),
            "Workers' open files": sum(each.num_fds() for each in workers),
        }

    def _redis_info(self) -> dict[str, Any]:
        with redis.Redis.from_url(self._broker.url) as client:
            return client.info()


@contextmanager
def counting_servers() -> Iterator[Servers]:
    """Starts Redis, and a PostgreSQL that counts its queries."""
    with servers.postgres_server() as postgres, servers.redis_server() as broker:
        both = Servers(postgres, broker)
        both.query("ALTER SYSTEM SET shared_preload_libraries = 'pg_stat_statements'")
        postgres.restart()
        both.query("CREATE EXTENSION pg_stat_statements")
        yield both


def _cpu_ms(pid: int, *, alone: bool = False) -> float:
    """Returns a process's CPU time, with that of its living and ended descendants."""
    process = psutil.Process(pid)
    if alone:
        return 1000 * sum(process.cpu_times()[:2])
    seconds = 0.0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            seconds += sum(each.cpu_times()[:4])
    return 1000 * seconds
