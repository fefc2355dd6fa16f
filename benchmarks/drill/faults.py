"""Injects the faults that strike processes."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import redis
from django.utils import timezone
from kombu.exceptions import OperationalError

from tests.support import eventually
from tests.support.hosts import Host
from webapp.celery import app
from webapp.threads.models import CLAIMED, Thread
from webapp.workers.turn.lease import LEASE
from webapp.workers.workspace.names import workspace_name

SIGNALS = ("SIGKILL", "SIGSTOP", "SIGTERM")


class Faults:
    def __init__(self, cluster, stack, takeovers):
        self._cluster, self._takeovers = cluster, takeovers
        self.hosts = [Host(cluster.install, name) for name in ("one", "two")]
        self._pool = stack.enter_context(ThreadPoolExecutor(2))
        self._recovering = {}
        self.wait_for_workers()

    def wait_for_workers(self):
        """Waits until both answer through Redis, which shows that their consumers are back."""
        for host in self.hosts:
            if host in self._recovering:
                self._recovering.pop(host).result()
            eventually(lambda host=host: _answers(host), 120)

    def strike_worker(self, name):
        """Signals the worker with the most turns, and brings it back in the background."""
        host = max(self.hosts, key=_turns_on)
        if name != "SIGTERM":
            self._takeovers.signals.append(timezone.now())
        host.process.send_signal(getattr(signal, name))
        self._recovering[host] = self._pool.submit(_bring_back, host, name)

    def strike_server(self, name):
        if name == "Redis flush":
            with redis.Redis.from_url(self._cluster.redis.url) as store:
                store.flushall()
        else:
            server = self._cluster.redis if name == "Redis restart" else self._cluster.postgres
            server.restart(pause=1)


def _bring_back(host, name):
    if name == "SIGSTOP":
        time.sleep(LEASE.total_seconds() + 2)
        host.process.send_signal(signal.SIGCONT)
    else:
        host.process.wait(90)
        host.start()


def _answers(host):
    assert host.process.poll() is None, f"worker {host.name} has exited"
    with suppress(OperationalError, redis.RedisError):
        return host.answers(app)
    return False


def _turns_on(host):
    running = Thread.objects.filter(status__in=CLAIMED).values_list("pk", "workspace")
    return sum(any(host.home.glob(f"workspaces/{workspace_name(*each)}*")) for each in running)
