"""Keeps one Socket Mode connection open for each team, on whichever worker holds its lease."""

import logging
import threading
from datetime import timedelta
from typing import TYPE_CHECKING
from uuid import uuid4

from django.db import transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from webapp.lib.db.connections import release_connection
from webapp.lib.db.prepared import rows_where
from webapp.slack import inbox, jobs
from webapp.slack.client import Slack, proxy_for
from webapp.slack.models import LEASE, Connection
from webapp.slack.tokens import check_tokens

if TYPE_CHECKING:
    from slack_sdk.socket_mode.client import BaseSocketModeClient
    from slack_sdk.socket_mode.request import SocketModeRequest

log = logging.getLogger(__name__)

OPENING = timedelta(seconds=60)
"""The lease while a socket is being opened, and so the pause after a failure to open one."""
OVERLAP = timedelta(minutes=2)
"""How long a socket can seem open after it has died."""


class Socket:
    """A socket that records what arrives. It does not reconnect when it breaks."""

    def __init__(self, connection: Connection, url: str) -> None:
        from slack_sdk.socket_mode import SocketModeClient

        self.id, self._connection_id = connection.listener, connection.pk
        self._client = SocketModeClient(
            connection.app_token,
            web_client=Slack(connection.bot_token).web,
            auto_reconnect_enabled=False,
            concurrency=1,  # So that messages are recorded in their order.
        )
        self._client.wss_uri, self._client.proxy = url, proxy_for(url)
        self._client.socket_mode_request_listeners.append(self._receive)
        self._client.connect()

    @property
    def is_open(self) -> bool:
        return self._client.is_connected()

    def close(self) -> None:
        # The SDK takes seconds to end its threads.
        threading.Thread(target=self._client.close, daemon=True).start()

    def _receive(self, client: "BaseSocketModeClient", request: "SocketModeRequest") -> None:
        """Acknowledges only what is stored, so that Slack sends again what could not be."""
        try:
            if connection := Connection.objects.filter(pk=self._connection_id).first():
                inbox.record(connection, request.payload)
        finally:
            release_connection()
        client.send_socket_mode_response({"envelope_id": request.envelope_id})


class Listener:
    """One worker's sockets."""

    def __init__(self) -> None:
        self.sockets: dict[int, Socket] = {}

    def tend(self) -> None:
        """Renews the leases of open sockets, closes the others, and takes up free connections."""
        now = timezone.now()
        for pk, socket in list(self.sockets.items()):
            own = Connection.objects.filter(pk=pk, listener=socket.id)
            # If the lease has run out, as in a database's outage, events may have been missed.
            held = own.filter(lease_expires__gt=now)
            if not (socket.is_open and held.update(lease_expires=now + LEASE, heard_at=now)):
                self.sockets.pop(pk).close()
                own.update(lease_expires=now)
        free = Connection.objects.filter(lease_expires__lte=now)
        for pk in [each.pk for each in rows_where(Connection, lease_expires__lte=now)]:
            lease = uuid4()
            free.filter(pk=pk).update(listener=lease, lease_expires=timezone.now() + OPENING)
            if connection := Connection.objects.filter(pk=pk, listener=lease).first():
                self._open(connection)

    def _open(self, connection: Connection) -> None:
        own = Connection.objects.filter(pk=connection.pk, listener=connection.listener)
        try:
            tested = check_tokens(connection.bot_token, connection.app_token)
            socket = Socket(connection, tested.socket_url)
            if not socket.is_open:
                socket.close()
                raise TreadleError(
                    "Slack's Web API answers, but its WebSocket could not be opened. Check that "
                    "the firewall or proxy lets WebSockets through. The log has the cause."
                )
        except TreadleError as error:
            log.warning("Team %s is not connected to Slack: %s", connection.team_id, error)
            own.update(problem=str(error))
            return
        self.sockets[connection.pk] = socket
        now = timezone.now()
        missed_from = max((connection.heard_at or connection.since) - OVERLAP, now - inbox.MAX_AGE)
        with transaction.atomic():
            if own.update(problem="", heard_at=now, lease_expires=now + LEASE, **tested.facts):
                inbox.queue_scan(connection, f"{missed_from.timestamp():.6f}")
                jobs.retry_failed(connection)
