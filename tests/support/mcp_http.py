"""MCP servers on loopback that run on a thread of the test, so that it can look inside them."""

import json
from contextlib import suppress
from itertools import count

from tests.support.servers import Handler, HttpServer


class PlainMcpServer(HttpServer):
    """Speaks the protocol by hand, with sessions, so it can send what the SDK would refuse to."""

    def __init__(self, tools=({"name": "act", "inputSchema": {"type": "object"}},)):
        super().__init__(_PlainHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.tools, self.result = list(tools), {"content": [{"type": "text", "text": "done"}]}
        self.calls, self.sessions, self.numbers = [], set(), count()
        self.streams, self.lost_status = False, 404
        self.refusal = None
        """A status for every request."""
        self.after_running = None
        """A status for a call that has run."""


class _PlainHandler(Handler):
    def do_GET(self):
        self.reply(405, {})

    def do_POST(self):
        server = self.server
        message = json.loads(self.read_body())
        if server.refusal:
            self.reply(server.refusal, {})
        elif message["method"] == "initialize":
            server.sessions.add(session := str(next(server.numbers)))
            about = {"capabilities": {}, "serverInfo": {"name": "plain", "version": "1"}}
            about["protocolVersion"] = "2025-06-18"
            self.answer(message, about, {"Mcp-Session-Id": session})
        elif self.headers["Mcp-Session-Id"] not in server.sessions:
            self.reply(server.lost_status, {}, b"No valid session")
        elif message["method"] == "tools/list":
            self.answer(message, {"tools": server.tools}, {})
        elif message["method"] == "tools/call":
            server.calls.append(message["params"]["arguments"])
            if server.after_running:
                self.reply(server.after_running, {})
            else:
                self.answer(message, server.result, {})
        else:
            self.reply(202, {})

    def answer(self, message, result, headers):
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        kind = "text/event-stream" if self.server.streams else "application/json"
        body = f"data: {body}\n\n" if self.server.streams else body
        with suppress(ConnectionError):  # The client hangs up on an answer that is too large.
            self.reply(200, headers | {"Content-Type": kind}, body.encode())
