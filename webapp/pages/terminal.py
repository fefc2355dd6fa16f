"""The terminal's page, and the websocket that it shares with `treadle shell`.

docs/terminal.md lists the messages.
"""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from typing import Annotated, Any
from urllib.parse import parse_qsl
from uuid import UUID

from channels.auth import get_user
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from csp.decorators import csp_replace
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from pydantic import BaseModel, Field, ValidationError

from agent_worker.errors import TreadleError
from webapp.accounts.access import SignedInRequest
from webapp.accounts.actions.tokens import authenticate_token
from webapp.accounts.models import Role, Token, User
from webapp.lib.async_jobs import first_of
from webapp.pages.consumers import FORBIDDEN, SERVER_ERROR, same_origin
from webapp.relay.stream import WORKER_LOST, Stream, Unreachable
from webapp.threads import sandboxes
from webapp.threads.actions.sandboxes import open_sandbox
from webapp.threads.actions.terminals import open_terminal
from webapp.threads.models import Thread, find_thread, require_thread, visible_threads
from webapp.threads.relay import aconnect

log = logging.getLogger(__name__)

CHECK_SECONDS = 1
LOST_WORKER_SECONDS = 60
MAX_UNSENT_CHARACTERS = 4 * 1024**2
MAX_UNDRAWN_MESSAGES = 8
NORMAL = 1000

Length = Annotated[int, Field(ge=1, le=1000)]


class Opening(BaseModel):
    rows: Length = 24
    columns: Length = 80
    resume: str = ""
    paced: bool = False
    """The client reports each `output` that it has drawn, as a browser cannot stop reading."""


class Message(BaseModel):
    input: str = Field("", max_length=65536)
    size: tuple[Length, Length] | None = None
    drawn: bool = False


# xterm.js writes styles of its own. This page holds nothing else, and no other page allows that.
@csp_replace({"style-src": ["'self'", "'unsafe-inline'"], "frame-ancestors": ["'self'"]})  # type: ignore[arg-type]
def page(request: SignedInRequest, pk: UUID) -> HttpResponse:
    # The page connects as it loads, so a preview or another site must not send anyone to it.
    if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise PermissionDenied("Open the terminal from the task's page.")
    thread = get_object_or_404(visible_threads(request.user), pk=pk, erased_at=None)
    require_thread(request.user, thread, Role.MEMBER)
    response = render(request, "workspace/terminal.html", {"thread": thread})
    response["X-Frame-Options"] = "SAMEORIGIN"
    return response


class TerminalConsumer(AsyncJsonWebsocketConsumer):
    channel_layer_alias = ""
    _life: asyncio.Task[None] | None = None
    _may_resume = False

    async def connect(self) -> None:
        self._unsent: asyncio.Queue[Message] = asyncio.Queue()
        self._unsent_size = 0
        self._room = asyncio.Semaphore(MAX_UNDRAWN_MESSAGES)
        self._refusal: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        await self.accept()  # First, since a browser cannot tell why a handshake was refused.
        self._life = asyncio.create_task(self._live())

    async def disconnect(self, code: int) -> None:
        self._may_resume = code != NORMAL
        if self._life:
            self._life.cancel()

    async def receive(self, text_data: str | None = None, *_: Any, **__: Any) -> None:
        """Passes a message from the page on to the shell.

        Never waits, or a long paste could hold up the reports that let its echo through.
        """
        try:
            message = Message.model_validate_json(text_data or "")
        except ValidationError as error:
            self._refuse(f"The terminal got a message that it cannot read: {_cause(error)}")
            return
        if message.drawn:
            self._room.release()
        elif self._unsent_size > MAX_UNSENT_CHARACTERS:
            self._refuse("The terminal closed, since over 4 MB of input was waiting.")
        else:
            self._unsent_size += len(message.input) + 1
            self._unsent.put_nowait(message)

    def _refuse(self, reason: str) -> None:
        if not self._refusal.done():
            self._refusal.set_exception(TreadleError(reason))

    async def _live(self) -> None:
        code, refusal, last = NORMAL, "", ""
        try:
            await self._open()
        except PermissionDenied as error:
            code, refusal = FORBIDDEN, str(error).encode()[:120].decode(errors="ignore")
        except Unreachable as error:
            last = f"{error} Saved edits are kept."
        except TreadleError as error:
            last = str(error)
        except OSError:
            pass  # The client has gone.
        except Exception:
            log.exception("A terminal's websocket failed.")
            code, last = SERVER_ERROR, "The terminal closed, because of a fault in the server."
        with suppress(OSError, RuntimeError):
            if last:
                await self.send_json({"ended": last, "exit_code": None})
            await self.close(code, refusal)

    async def _open(self) -> None:
        user, thread = await self._admit()
        try:
            opening = Opening(**dict(parse_qsl(self.scope["query_string"].decode("latin-1"))))
        except ValidationError as error:
            raise TreadleError(f"The terminal's address is wrong: {_cause(error)}") from None
        await database_sync_to_async(open_terminal)(user, thread, resuming=bool(opening.resume))
        await first_of(self._carry(user, thread, opening), self._guard(), self._refusal)

    async def _admit(self) -> tuple[User, Thread]:
        """Checks the caller's credentials and role as they are now."""
        user: object
        headers = dict(self.scope["headers"])
        if authorization := headers.get(b"authorization", b"").decode("latin-1"):
            user = await database_sync_to_async(_holder_of)(authorization)
        elif not same_origin(self.scope):
            raise PermissionDenied("A terminal opens only from Treadle's own pages.")
        else:
            key = self.scope["session"].session_key
            session = import_module(settings.SESSION_ENGINE).SessionStore(key)
            user = await get_user({**self.scope, "session": session})
        if not isinstance(user, User):
            raise PermissionDenied("You are signed out. Sign in to open the terminal.")
        pk = self.scope["url_route"]["kwargs"]["pk"]
        return user, await database_sync_to_async(_steerable)(user, pk)

    async def _guard(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            await self._admit()

    async def _carry(self, user: User, thread: Thread, opening: Opening) -> None:
        async with AsyncExitStack() as stack:
            stream = await self._reach(stack, user, thread, opening)
            try:
                await first_of(self._pass_output(stream, opening.paced), self._pass_input(stream))
            finally:
                stream.close("" if self._may_resume else "Hang up.")

    async def _reach(
        self, stack: AsyncExitStack, user: User, thread: Thread, opening: Opening
    ) -> Stream:
        """Connects to the sandbox. If its worker is lost, it waits for another to open one."""
        size = [opening.rows, opening.columns]
        request = {"user": user.pk, "resume": opening.resume, "size": size}
        for _ in range(LOST_WORKER_SECONDS):
            try:
                await self._wait_for_sandbox(thread)
                return await stack.enter_async_context(aconnect(thread, "terminal", request))
            except Unreachable:
                if opening.resume:
                    raise
            await self.send_json({"waiting": "Waiting for another worker to take over…"})
            await asyncio.sleep(1)
            await database_sync_to_async(open_sandbox)(user, thread)
        raise Unreachable(WORKER_LOST)

    async def _wait_for_sandbox(self, thread: Thread) -> None:
        read = database_sync_to_async(sandboxes.state_of)
        if (standing := await read(thread)).state == "opening":
            await self.send_json({"waiting": "Starting the sandbox…"})
        while standing.state == "opening":
            await asyncio.sleep(0.2)
            standing = await read(thread)
        if standing.reason == sandboxes.WORKER_LOST:
            raise Unreachable(WORKER_LOST)
        if standing.state != "open":
            raise TreadleError(standing.reason or "The sandbox has ended.")

    async def _pass_output(self, stream: Stream, paced: bool) -> None:
        with suppress(EOFError):
            while "ended" not in (message := await stream.arecv_json()):
                if paced and "output" in message:
                    await self._room.acquire()
                await self.send_json(message)
            await self.send_json(message)

    async def _pass_input(self, stream: Stream) -> None:
        while True:
            message = await self._unsent.get()
            self._unsent_size -= len(message.input) + 1
            sent = message.model_dump(include={"size" if message.size else "input"})
            with suppress(OSError, TreadleError):  # The output says why it has ended.
                await stream.asend_json(sent)


def _holder_of(authorization: str) -> User:
    user = authenticate_token(authorization.partition(" ")[2])
    if user is None or user.by_token is None:
        raise PermissionDenied("This token is unknown, expired or revoked.")
    if user.by_token.scope == Token.Scope.READ:
        raise PermissionDenied("This token can only read. Make one that can also write.")
    return user


def _steerable(user: User, pk: UUID) -> Thread:
    try:
        thread = find_thread(user, pk)
    except Thread.DoesNotExist:
        raise PermissionDenied("This task does not exist, or you may not see it.") from None
    require_thread(user, thread, Role.MEMBER)
    thread.refuse_if_erased()
    return thread


def _cause(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"][:1]), first["msg"]]) + "."
