"""The fake Slack's Socket Mode."""

import json
import threading
from contextlib import suppress
from uuid import uuid4

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

MAX_SOCKETS = 10


class Sockets:
    """Gives each envelope to one open socket. With none open, the envelope is lost."""

    def __init__(self, subscriptions):
        self.subscriptions = subscriptions
        self.open, self.sent, self.unacknowledged = [], [], set()
        self.blocked = False
        self._tickets = set()

    def start(self):
        self._server = serve(self._serve, "127.0.0.1", 0, process_request=self._admit)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def stop(self):
        self.drop()
        self._server.shutdown()

    def new_url(self):
        self._tickets.add(path := f"/link/?ticket={uuid4()}")
        return f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}{path}"

    def send_event(self, subscription, event):
        if subscription in self.subscriptions:
            self.send("events_api", {"type": "event_callback", "event": event})

    def send(self, kind, payload):
        if self.open:
            envelope = {"envelope_id": str(uuid4()), "type": kind, "payload": payload}
            self.sent.append((kind, json.loads(json.dumps(payload))))
            self.unacknowledged.add(envelope["envelope_id"])
            with suppress(ConnectionClosed):
                self.open[-1].send(json.dumps(envelope))

    def send_all_again(self):
        for each in list(self.sent):
            self.send(*each)

    def refresh(self):
        """Asks for a new socket, as Slack does every few hours."""
        self.open[-1].send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    def drop(self):
        while self.open:
            self.open.pop().close_socket()
        self.unacknowledged.clear()

    def _admit(self, socket, request):
        is_valid = request.path in self._tickets
        self._tickets.discard(request.path)
        if self.blocked or not is_valid or len(self.open) >= MAX_SOCKETS:
            return socket.respond(403, "")
        return None

    def _serve(self, socket):
        with suppress(ConnectionClosed):
            socket.send(json.dumps({"type": "hello", "num_connections": len(self.open) + 1}))
            self.open.append(socket)
            for message in socket:
                self.unacknowledged.discard(json.loads(message)["envelope_id"])
        with suppress(ValueError):
            self.open.remove(socket)
