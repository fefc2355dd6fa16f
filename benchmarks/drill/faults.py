"""Injects the faults that strike processes and disks. Each returns how many turns it has hit."""

import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import redis
from django.db import connection
from django.utils import timezone
from kombu.exceptions import OperationalError

from benchmarks.drill import plan
from benchmarks.drill.cluster import DISK_MB
from tests.support import disks, eventually
from tests.support.hosts import Host
from webapp.celery import app
from webapp.threads.models import Status, Thread
from webapp.workers.turn.lease import LEASE
from webapp.workers.workspace.names import workspace_name

OUTAGE_SECONDS = 2


class Faults:
    def __init__(self, cluster, stack, takeovers):
        self._cluster, self._takeovers = cluster, takeovers
        self.hosts = [Host(cluster.install, *each) for each in cluster.homes.items()]
        self._awake_since = dict.fromkeys(self.hosts, timezone.now())
        """None while the host is down or frozen."""
        self._pool = stack.enter_context(ThreadPoolExecutor(1))
        self._recovery = self._pool.submit(lambda: [*map(_wait_for, self.hosts)])
        self._recovery.result()

    def are_workers_back(self):
        if not self._recovery.done():
            return False
        self._recovery.result()
        for host in self.hosts:
            assert host.process.poll() is None, f"worker {host.name} has exited"
        return True

    def working(self):
        """Lists for each host the turns that it is running, without those of a lost worker."""
        running = Thread.objects.filter(status=Status.RUNNING)
        found = {host: [] for host in self.hosts}
        for pk, workspace, claimed in running.values_list("pk", "workspace", "claimed_at"):
            for host, since in self._awake_since.items():
                folder = host.home / "workspaces" / workspace_name(pk, workspace)
                if since and claimed > since and folder.exists():
                    found[host].append(pk)
        return found

    def strike_worker(self, name):
        """Signals the worker with the most turns, and brings it back in the background."""
        host, turns = self._busiest()
        if name != "SIGTERM":
            self._takeovers.signals.append(timezone.now())
        host.process.send_signal(getattr(signal, name))
        self._awake_since[host] = None
        self._recovery = self._pool.submit(self._bring_back, host, name)
        return turns

    def strike_server(self, name):
        cluster, began = self._cluster, timezone.now()
        server = cluster.redis if name.startswith("Redis") else cluster.postgres
        turns = sum(map(len, self.working().values()))
        connection.close()
        if name == plan.FULL_HOME:
            host, turns = self._busiest()
            _keep_full(host.home)
        elif name == plan.FULL_STORAGE:
            _keep_full(cluster.storage)
        elif name == plan.FULL_DATABASE:
            _keep_full(cluster.database_disk)
            eventually(self._revive_postgres, 120)
        elif name.endswith("flush"):
            with redis.Redis.from_url(server.url) as store:
                store.flushall()
        elif name.endswith("freeze"):
            with server.frozen():
                time.sleep(OUTAGE_SECONDS)
        else:
            server.restart(pause=1)
        self._takeovers.outages.append((began, timezone.now()))
        return turns

    def _busiest(self):
        host, turns = max(self.working().items(), key=lambda each: len(each[1]))
        return host, len(turns)

    def _revive_postgres(self):
        """Says whether it is ready. With no room for its log it gives up, and is started again."""
        if (postgres := self._cluster.postgres).process.poll() is not None:
            postgres.restart()
        return postgres.is_ready()

    def _bring_back(self, host, name):
        if name == "SIGSTOP":
            time.sleep(LEASE.total_seconds() + 2)
            host.process.send_signal(signal.SIGCONT)
        else:
            host.process.wait(90)
            host.start()
        self._awake_since[host] = timezone.now()
        _wait_for(host)


def _keep_full(disk):
    """Fills a disk for a while, and takes whatever is freed on it meanwhile."""
    _resize(disk, shutil.disk_usage(disk).used // 1024**2 + 8)  # Filling it all would take long.
    until = time.monotonic() + OUTAGE_SECONDS
    while time.monotonic() < until:
        disks.fill(disk)
        time.sleep(0.05)
    _resize(disk, DISK_MB)
    disks.free(disk)


def _resize(disk, megabytes):
    """Does nothing if the files no longer fit."""
    subprocess.run(["mount", f"-oremount,size={megabytes}m", disk], capture_output=True)


def _wait_for(host):
    """Waits until it answers through Redis, which shows that its consumer is back."""

    def answers():
        assert host.process.poll() is None, f"worker {host.name} has exited"
        with suppress(OperationalError, redis.RedisError):
            return host.answers(app)
        return False

    eventually(answers, 120)
