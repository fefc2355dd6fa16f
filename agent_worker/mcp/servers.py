"""Holds a turn's connections to MCP servers, on a thread because the SDK is asynchronous."""

import math
import shlex
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ObjectSendStream
from anyio.from_thread import BlockingPortal, start_blocking_portal
from anyio.to_thread import run_sync
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from agent_worker.history.items import Json
from agent_worker.mcp.config import MAX_MESSAGE_BYTES, ServerConfig
from agent_worker.mcp.http import http_transport
from agent_worker.mcp.oauth import explain
from agent_worker.mcp.schemas import well_formed
from agent_worker.sandbox.protocol import Command, Pipe, Sandbox

MAX_TOOLS = 100


class ServerFailed(Exception):
    pass


class SessionLost(ServerFailed):
    """The server no longer knows the session, so it refused the call without running it."""


class Server:
    def __init__(self, config: ServerConfig, sandbox: Sandbox, portal: BlockingPortal) -> None:
        self.config = config
        self._sandbox = sandbox
        self._portal = portal
        self._log = f"/tmp/mcp-{config.name}.log"
        self._oauth = config.oauth() if config.oauth else None
        self._lock = threading.Lock()
        self._session: tuple[Client, anyio.CancelScope] | None = None
        self._connecting: Future[list[types.Tool]] = Future()
        self._connection: Future[None] | None = None

    def connect(self) -> Future[list[types.Tool]]:
        """Returns the server's tools, reconnecting if the connection has ended."""
        with self._lock:
            if self._connection is None or self._connection.done() or self._ending():
                self._connecting = Future()
                self._connection = self._portal.start_task_soon(self._hold, self._connecting)
            return self._connecting

    def _ending(self) -> bool:
        """Says whether the pipe or session has ended, which gives a connection a deadline."""
        return self._connecting.done() and self._scope.deadline != math.inf

    def call(self, tool: str, arguments: Json) -> Future[types.CallToolResult]:
        return self._portal.start_task_soon(self._call, tool, arguments)

    def stderr_tail(self) -> str:
        if not self.config.command:
            return ""
        read = Command(["sh", "-c", 'tail -c 300 "$0" 2>/dev/null', self._log], 5, system=True)
        return " ".join(self._sandbox.run(read).head.decode(errors="replace").split())

    async def _hold(self, listed: Future[list[types.Tool]]) -> None:
        why = f"it did not start within {self.config.start_seconds:g} s"
        with anyio.move_on_after(self.config.start_seconds) as scope:
            self._scope = scope
            try:
                # Checking a result against its schema would discard that of a call that has run.
                async with Client(
                    self._transport(scope), validate_tool_results=False, middleware=[_repair_list]
                ) as client:
                    tools = await _list_tools(client)
                    self._session = client, scope
                    scope.deadline = math.inf
                    listed.set_result(tools)
                    await anyio.sleep_forever()
            except Exception as error:
                why = await self._explain(error)
        if not listed.done():
            listed.set_exception(ServerFailed(why))

    async def _call(self, tool: str, arguments: Json) -> types.CallToolResult:
        assert self._session is not None
        client, scope = self._session
        try:
            with anyio.fail_after(self.config.call_seconds):
                return await client.call_tool(tool, arguments)
        except TimeoutError:
            raise ServerFailed(f"it did not answer within {self.config.call_seconds:g} s") from None
        except SessionNotFoundError:
            # The connection stays open meanwhile, so that each parallel call gets its own answer.
            scope.deadline = min(scope.deadline, anyio.current_time() + self.config.call_seconds)
            raise SessionLost("it keeps losing its session") from None
        except Exception as error:
            raise ServerFailed(await self._explain(error)) from None

    async def _explain(self, error: BaseException) -> str:
        """Returns why a request failed, and records it if the sign-in has ended."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if not (self._oauth and isinstance(error, OAuthError)):
            return str(error)[:300].rstrip(".") or type(error).__name__
        if isinstance(error, AuthorizationRequiredError) and error.reason != "insufficient_scope":
            with suppress(Exception):  # The database may be down, and this only updates a label.
                await self._oauth.mark_expired()
        return explain(error)

    def _transport(self, scope: anyio.CancelScope) -> AbstractAsyncContextManager[Any]:
        if not self.config.command:
            return http_transport(self.config, self._oauth.auth if self._oauth else None)
        script = f"exec 2>{shlex.quote(self._log)}\n{self.config.command}"
        return _stdio(self._sandbox.serve(["bash", "-c", script], self.config.values), scope)


@contextmanager
def running(configs: Sequence[ServerConfig], sandbox: Sandbox) -> Iterator[list[Server]]:
    with start_blocking_portal() as portal:
        try:
            yield [Server(config, sandbox, portal) for config in configs]
        finally:
            portal.call(portal.stop, True)


async def _list_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


async def _repair_list(message: Any, send: Callable[[Any], Awaitable[Json]]) -> Json:
    """Repairs malformed schemas, since one would make the SDK refuse the whole list of tools."""
    result = await send(message)
    if message.method == "tools/list":
        for tool in result.get("tools", ()):
            tool.pop("outputSchema", None)
            tool["inputSchema"] = well_formed(tool.get("inputSchema"))
    return result


@asynccontextmanager
async def _stdio(pipe: Pipe, connection: anyio.CancelScope) -> AsyncIterator[Any]:
    """Talks to a server in the sandbox. The SDK's own transport would start it on the host."""
    received, read = anyio.create_memory_object_stream[SessionMessage | Exception]()
    write, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def send() -> None:
        with suppress(OSError):
            async for each in to_send:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
                await run_sync(pipe.sendall, line.encode(), abandon_on_cancel=True)

    async def receive() -> None:
        with received, suppress(anyio.BrokenResourceError):
            await _read_lines(pipe, received)
        # A moment for open requests to fail with the SDK's own error.
        connection.deadline = min(connection.deadline, anyio.current_time() + 0.1)

    try:
        with read, write, to_send:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(send)
                tasks.start_soon(receive)
                yield read, write
                tasks.cancel_scope.cancel()
    finally:
        pipe.close()


async def _read_lines(pipe: Pipe, into: ObjectSendStream[SessionMessage | Exception]) -> None:
    rest = b""
    while len(rest) < MAX_MESSAGE_BYTES:
        data = await run_sync(pipe.recv, 1024**2, abandon_on_cancel=True)
        if not data:
            return
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            with suppress(ValidationError):  # Servers print banners.
                await into.send(SessionMessage(types.jsonrpc_message_adapter.validate_json(line)))
