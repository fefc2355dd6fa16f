"""Watches pages and leases from outside while faults are injected."""

import json
import socket
import threading
import time
from contextlib import suppress

from django.db import Error, connection
from django.db.models import Q
from django.utils import timezone
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from webapp.threads.models import CLAIMED, Status, Thread
from webapp.workers.turn.lease import LEASE


class Page:
    """Follows a task as its page does: from the last event that it has, after each drop."""

    def __init__(self, url, cookie, thread_id):
        self.updates = []
        """For each update, the number of its last event and its entries."""
        self.after = self.connections = 0
        self.closed = False
        self._socket = None
        threading.Thread(target=self._follow, args=(url, cookie, thread_id), daemon=True).start()

    def drop(self):
        """Drops the connection, and says whether there was one."""
        dropped, self._socket = self._socket, None
        with suppress(OSError, AttributeError):
            dropped.shutdown(socket.SHUT_RDWR)
            return True
        return False

    def close(self):
        self.closed = True
        self.drop()

    def _follow(self, url, cookie, thread_id):
        options = {"origin": url, "additional_headers": {"Cookie": cookie}, "proxy": None}
        while not self.closed:
            address = f"ws{url.removeprefix('http')}/ws/tasks/{thread_id}/?after={self.after}"
            with suppress(OSError, WebSocketException), connect(address, **options) as websocket:
                self._socket = websocket.socket
                self.connections += 1
                while not self.closed:
                    update = json.loads(websocket.recv())
                    if "entries" in update:
                        self.updates.append((update["after"], update["entries"]))
                        self.after = update["after"]
            time.sleep(0.2)


class Takeovers:
    """Times each lease that runs out, from the signal that ended its renewal to the next claim."""

    def __init__(self):
        self.timed = []
        """For each, its seconds, and how many of them a server was down or a disk was full."""
        self.signals, self.outages = [], []
        self.closed = False
        self._leases = {}
        self._lost = {}
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        while not self.closed:
            with suppress(Error):
                self._look()
            connection.close()
            time.sleep(0.2)

    def _time(self, lost, now):
        down = sum(max((end - max(start, lost)).total_seconds(), 0) for start, end in self.outages)
        self.timed.append(((now - lost).total_seconds(), down))

    def _look(self):
        watched = Thread.objects.filter(
            Q(status__in=CLAIMED) | Q(pk__in=[*self._leases, *self._lost])
        )
        rows = list(watched.values_list("pk", "status", "lease", "lease_expires"))
        now = timezone.now()
        for pk, status, lease, expires in rows:
            before, until, renewed = self._leases.pop(pk, (None, None, None))
            if before and before != lease and until <= now:
                self._lost[pk] = min((at for at in self.signals if at >= renewed), default=renewed)
            if pk in self._lost and status != Status.QUEUED:
                self._time(self._lost.pop(pk), now)
            if status in CLAIMED:
                # A lease that was extended after the database's restart was not renewed.
                is_new = before != lease or expires > now + LEASE / 2
                self._leases[pk] = (lease, expires, expires - LEASE if is_new else renewed)
