"""Finds, starts and drives a sandbox's browser. It lives there, and so outlasts a claim."""

import io
import json
import zipfile
from importlib.resources import files
from typing import NamedTuple

from pydantic import Base64Bytes, BaseModel, ValidationError

from agent_worker.browser import guest
from agent_worker.browser.guest.client import NOT_RUNNING
from agent_worker.errors import TreadleError
from agent_worker.lib.masking import Masker
from agent_worker.lib.stop import Stop
from agent_worker.sandbox.playwright import CHROMIUMS, NODE, driver_folder
from agent_worker.sandbox.protocol import Command, Finished, Sandbox

START_SECONDS = 90
REQUEST_SECONDS = 120
MAX_REPLY_BYTES = 16 * 1024**2
MAX_LINE_CHARACTERS = 1000
NO_BROWSER = "The sandbox has no browser. It needs Chromium, and a container needs Node.js 20 too."

_FIND = f"""
for chromium in {" ".join(CHROMIUMS)} ""; do [ -x "$chromium" ] && break; done
[ -n "$chromium" ] || exit 1
echo "$chromium"
[ -x {NODE} ] && echo {NODE} && exit
node -p 'parseInt(process.versions.node) < 20 ? process.exit(1) : process.execPath'
"""
_NOT_SENT = ("bin/", "types/", "lib/vite/", "lib/tools/")


class BrowserError(TreadleError):
    """The browser gave no answer."""


class Programs(NamedTuple):
    chromium: str
    node: str


class Message(BaseModel):
    level: str
    text: str

    @property
    def is_error(self) -> bool:
        return self.level in ("error", "uncaught")


class Reply(BaseModel):
    """The page after a request. None of its text is masked yet."""

    error: str = ""
    url: str = ""
    title: str = ""
    status: int | None = None
    text: str = ""
    """The page's outline. With an image, all the text that it could show."""
    messages: list[Message] = []
    """What the console has gained, or all of it if that was asked for."""
    image: Base64Bytes = b""
    is_cut: bool = False
    """The page is longer than the image."""
    is_loading: bool = False
    """The image was taken while one of the page's requests had no answer yet."""
    notes: list[str] = []
    """A sentence on each limit that was reached, and each host that was blocked."""

    def secret_shown(self, masker: Masker) -> str | None:
        return masker.secret_in(self.text.encode())


def shortened(text: str, masker: Masker) -> str:
    """Masks a page's text, and then cuts it to the length of a line."""
    masked = masker.mask(text)
    return masked if len(masked) <= MAX_LINE_CHARACTERS else f"{masked[:MAX_LINE_CHARACTERS]}…"


def find_browser(sandbox: Sandbox) -> Programs | None:
    """Looks for the programs, and starts no browser."""
    found = sandbox.run(Command(["sh", "-c", _FIND], 30, "/", system=True))
    paths = found.head.decode(errors="replace").splitlines()
    return Programs(*paths) if found.ok and len(paths) == 2 else None


def ask_browser(sandbox: Sandbox, request: dict[str, object], stop: Stop) -> Reply:
    """Sends one request. One that has a `url` starts the browser if need be.

    A stop or a time-out ends the browser, so that nothing happens on the page afterwards.
    """
    sent = json.dumps(request).encode()
    finished = _run_client(sandbox, [], sent, REQUEST_SECONDS, stop)
    if finished.exit_code == NOT_RUNNING:
        if not request.get("url"):
            raise BrowserError("No page is open. Open one with its url.")
        _start(sandbox, stop)
        finished = _run_client(sandbox, [], sent, REQUEST_SECONDS, stop)
    if finished.ended == "timed_out":
        raise BrowserError(f"The page hung for {REQUEST_SECONDS} s, so the browser was closed.")
    try:
        reply = Reply.model_validate_json(finished.head)
    except ValidationError:
        raise BrowserError(" ".join(["The browser has ended.", *finished.limits])) from None
    reply.notes = [*finished.limits, *finished.blocked]
    return reply


def _start(sandbox: Sandbox, stop: Stop) -> None:
    if (programs := find_browser(sandbox)) is None:
        raise BrowserError(NO_BROWSER)
    # The browser runs as a system command, without the environment's secrets or these.
    proxy = sandbox.run(Command(["sh", "-c", 'echo "$http_proxy $no_proxy"'], 30, "/"), stop)
    arguments = [programs.node, programs.chromium, *proxy.head.decode(errors="replace").split()]
    started = _run_client(sandbox, arguments, _server_archive(), START_SECONDS, stop)
    if not started.ok:
        said = started.head.decode(errors="replace").strip() or "It took too long."
        raise BrowserError(" ".join(["The browser did not start.", *started.limits, said]))


def _run_client(
    sandbox: Sandbox, arguments: list[str], stdin: bytes, seconds: float, stop: Stop
) -> Finished:
    argv = ["python3", "-IS", "-c", (files(guest) / "client.py").read_text("utf-8"), *arguments]
    return sandbox.run(Command(argv, seconds, "/", stdin, MAX_REPLY_BYTES, system=True), stop)


def _server_archive() -> bytes:
    """Packs the server with Playwright's JavaScript, so that no image has to carry that."""
    package, packed = driver_folder() / "package", io.BytesIO()
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        archive.writestr("server.cjs", (files(guest) / "server.cjs").read_bytes())
        for path in package.rglob("*"):
            name = path.relative_to(package).as_posix()
            if path.is_file() and not name.startswith(_NOT_SENT):
                archive.write(path, f"playwright/{name}")
    return packed.getvalue()
