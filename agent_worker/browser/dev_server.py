"""Starts a project's dev server in a sandbox, and takes a screenshot of each of its pages."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from agent_worker.browser.session import BrowserError, Reply, ask_browser, shortened
from agent_worker.lib import images
from agent_worker.lib.masking import Masker
from agent_worker.proof.screenshots import Shot, Side
from agent_worker.sandbox.protocol import Command, Finished
from agent_worker.tools import ToolContext
from agent_worker.tools.output import bounded

START_SECONDS = 120
AFTER_EXIT_SECONDS = 20
"""How long to wait after a command that succeeds, which may have left its server running."""

_LOG = "/tmp/.treadle-dev-server.log"
_CLOSED_PORT = """
for port; do
    (: </dev/tcp/127.0.0.1/$port || : </dev/tcp/::1/$port) 2>/dev/null || { echo $port; exit; }
done
"""


def take_screenshots(
    context: ToolContext, script: str, pages: Sequence[str], keep: Callable[[bytes], str]
) -> Side:
    """Starts the dev server and takes a screenshot of each page.

    `keep` stores a picture, and returns a name that only the same picture gets. Can stop.
    """
    if problem := _start(context, script, pages):
        log = context.sandbox.run(Command(["cat", _LOG], 10, system=True))
        output = bounded(replace(log, blocked=()), context).replace("\r\n", "\n")
        return Side(problem=f"The dev server did not start: {problem}.", output=output)
    return Side(shots={url: _shoot(context, url, keep) for url in pages})


def _start(context: ToolContext, script: str, pages: Sequence[str]) -> str:
    """Waits until every page's port listens. Returns what went wrong, or ""."""
    addresses = map(urlsplit, pages)
    ports = {str(each.port or (443 if each.scheme == "https" else 80)) for each in addresses}
    probe = Command(["bash", "-c", _CLOSED_PORT, "bash", *sorted(ports)], 10, system=True)
    # On a terminal, since some servers end when their input does.
    argv = ["bash", "-ec", f"exec >{_LOG} 2>&1; trap '' HUP\n{script}"]
    server = context.sandbox.start(Command(argv, 0, terminal=True, env={"BROWSER": "none"}))
    began = time.monotonic()
    deadline = began + START_SECONDS
    ended: Finished | None = None
    while closed := context.sandbox.run(probe).head.decode(errors="replace").strip():
        if time.monotonic() > deadline:
            return f"nothing listened on port {closed} after {time.monotonic() - began:.0f} s"
        if ended:
            context.stop.sleep(0.2)
        elif (now := server.collect(0.2, context.stop, None)).ended == "exited":
            if now.exit_code:
                return " ".join([f"it exited with code {now.exit_code}", *now.limits]).rstrip(".")
            ended, deadline = now, time.monotonic() + AFTER_EXIT_SECONDS
        context.stop.check()
    return ""


def _shoot(context: ToolContext, url: str, keep: Callable[[bytes], str]) -> Shot:
    request = {"action": "screenshot", "url": url, "full_page": True, "steady": True}
    try:
        reply = ask_browser(context.sandbox, request, context.stop)
    except BrowserError as error:
        context.stop.check()
        return Shot(withheld=shortened(str(error), context.masker))
    shot = Shot(status=reply.status, error=_error_of(reply, context.masker), is_cut=reply.is_cut)
    shot.is_loading = reply.is_loading
    if not reply.error and _place(reply.url) != _place(url):
        shot.redirected_to = shortened(reply.url.partition("?")[0], context.masker)[:200]
    if name := reply.secret_shown(context.masker):
        shot.withheld = f"No picture is kept, since the page shows the secret {name}."
    elif not images.problem_with(reply.image):
        shot.image = keep(reply.image)
    return shot


def _place(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.netloc.lower(), unquote(parts.path).rstrip("/")


def _error_of(reply: Reply, masker: Masker) -> str:
    if reply.error:
        return f"It did not load: {shortened(reply.error, masker)}"
    if (reply.status or 0) >= 400:
        return f"It answered HTTP {reply.status}."
    for each in reply.messages:
        first_line = shortened(each.text, masker).partition("\n")[0]
        if each.level == "uncaught":
            return f"Its script threw an error: {first_line}"
        # As when a bundler cannot compile a module, and serves the page around it all the same.
        if each.is_error and "responded with a status of 5" in first_line:
            return f"A part of it failed: {first_line}"
    return ""
