"""`browser`: one page in the sandbox's Chromium."""

import hashlib
import re
import time
from posixpath import dirname, join
from typing import Literal, Self
from urllib.parse import quote, urlsplit

from pydantic import AliasChoices, Field, field_validator, model_validator

from agent_worker.browser.session import BrowserError, Reply, ask_browser, shortened
from agent_worker.events import Approval
from agent_worker.lib import images
from agent_worker.rules import Rules
from agent_worker.sandbox.addresses import clean_host, is_listed, is_own_host
from agent_worker.sandbox.protocol import Command, Finished
from agent_worker.tools.base import Result, ShowOutput, Tool, ToolContext
from agent_worker.tools.output import bounded

MAX_NEW_MESSAGES = 10
_ACTIONS = ["open", "click", "type", "press", "read", "console", "screenshot"]
_NEEDS = {"open": "url", "click": "target", "type": "text", "press": "key"}
_STOPPED = "Stopped before it finished, so the browser was closed. It may have taken effect."
_NO_SERVER = "Nothing listens there. Start the server with exec_command, and see which port it has."


class Browser(Tool):
    name = "browser"
    description = (
        "Drives a browser in the sandbox, whose page stays open between calls. open, click, type, "
        "press and read return the page as an outline with refs, and any new console errors. "
        "console returns all of its messages. screenshot shows you the page, and saves it as a "
        "file that you can put in your answer. Start a dev server with exec_command first."
    )
    properties = {
        "action": {"type": "string", "enum": _ACTIONS},
        "url": {
            "type": "string",
            "description": "Loaded first, with any action: http://localhost:3000/ or a file.",
        },
        "target": {
            "type": "string",
            "description": "An element: a ref such as e7, its text or label, or a CSS selector.",
        },
        "text": {"type": "string", "description": "For type: the field's new value or option."},
        "key": {"type": "string", "description": "For press, or after type: Enter, Control+a."},
        "width": {"type": "number", "description": "Resizes the window, which starts at 1280."},
        "height": {"type": "number", "description": "The window starts at 800."},
        "full_page": {"type": "boolean", "description": "For screenshot: not only the window."},
        "path": {"type": "string", "description": "For screenshot. Default: a new file in /tmp."},
    }

    action: Literal["open", "click", "type", "press", "read", "console", "screenshot"]
    url: str | None = Field(None, max_length=8000)
    target: str | None = Field(
        None, max_length=2000, validation_alias=AliasChoices("target", "ref", "selector")
    )
    text: str | None = Field(None, max_length=100_000)
    key: str | None = Field(None, max_length=100)
    width: int | None = Field(None, ge=0, le=4000)
    height: int | None = Field(None, ge=0, le=4000)
    full_page: bool | None = None
    path: str | None = Field(None, max_length=1000)

    @field_validator("url")
    @classmethod
    def _with_scheme(cls, typed: str | None) -> str:
        """Completes a host's address. Anything else without a scheme is a file's path."""
        url = (typed or "").strip()
        if re.match(r"(localhost|[\w.-]+:\d+|\[[\da-f:]+\](:\d+)?|[\d.]{7,})([/?#]|$)", url):
            url = f"http://{url}"
        parts = urlsplit(url)
        if parts.scheme not in ("", "http", "https", "file"):
            raise ValueError("it must begin with http:// or https://, or be a file's path")
        if parts.scheme.startswith("http") and not (parts.hostname and parts.port != 0):
            raise ValueError("it names no host and port that can be reached")
        return url

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if needed := _NEEDS.get(self.action):
            value = getattr(self, needed)
            if value is None or not (value or needed == "text"):
                raise ValueError(f"{self.action} needs {needed}")
        return self

    def title(self) -> str:
        words = [self.action, self.url, self.target]
        words.append(repr(self.text) if self.action == "type" else "")
        words.append(self.key if self.action in ("type", "press") else "")
        words.append(f"to {self.path}" if self.path and self.action == "screenshot" else "")
        return " ".join(filter(None, words))

    def needs_trust(self) -> str:
        """Counts loading a page as a change, since that runs its scripts and its server's code."""
        if self.path and self.action == "screenshot":
            return f"browser: save {self.path}"
        return "browser" if self.url or self.action in _NEEDS else ""

    def question(self, key: str, rules: Rules) -> Approval | None:
        asked = super().question(key, rules)
        if rules.policy != "never" and (host := self._host_to_allow(rules)):
            asked = asked or Approval(key=key, title=self.title())
            asked.hosts = [host]
        if asked:
            asked.title = f"browser: {asked.title}"
        return asked

    def _host_to_allow(self, rules: Rules) -> str:
        parts = urlsplit(self.url or "")
        if not parts.scheme.startswith("http"):
            return ""
        host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        if is_own_host(host) or is_listed(host, port, rules.rights.hosts):
            return ""
        try:
            return clean_host(host if port in (80, 443) else f"{host}:{port}")
        except ValueError:  # No rule can name it, so the proxy refuses it.
            return ""

    def run(self, context: ToolContext, show: ShowOutput) -> Result:
        began = time.monotonic()
        request = self.model_dump(exclude_none=True, exclude={"path"})
        if self.url and not urlsplit(self.url).scheme:
            request["url"] = f"file://{quote(join(context.cwd, self.url), safe='/?#=&%')}"
        try:
            result = self._result(ask_browser(context.sandbox, request, context.stop), context)
        except BrowserError as error:
            result = Result(str(error), "failed")
        if context.stop.requested and result.outcome == "failed":
            result = Result(_STOPPED, "interrupted")
        text = result.output.encode(errors="replace")
        result.output = bounded(Finished(0, "exited", 0, text, 0, b""), context)
        result.seconds = time.monotonic() - began
        return result

    def _result(self, reply: Reply, context: ToolContext) -> Result:
        result = Result("", "failed" if reply.error else "ok")
        if reply.error:
            advice = _NO_SERVER if "ERR_CONNECTION_REFUSED" in reply.error else ""
            parts = [shortened(reply.error, context.masker), advice]
        elif self.action == "screenshot":
            parts = [_heading(reply, context), self._save(reply, context, result)]
        else:
            parts = [_heading(reply, context), reply.text]
        parts += [self._console(reply, context), *(f"[{note}]" for note in reply.notes)]
        result.output = "\n".join(filter(None, parts))
        return result

    def _save(self, reply: Reply, context: ToolContext, result: Result) -> str:
        """Writes the screenshot's file, gives the result its image, and says what happened."""
        result.outcome = "failed"
        if secret := reply.secret_shown(context.masker):
            return f"No screenshot was taken, since the page shows the secret {secret}."
        if problem := images.problem_with(reply.image):
            return f"The screenshot {problem}."
        ending = "png" if images.media_type(reply.image) == "image/png" else "jpg"
        # Named by its content, so that a loop of equal screenshots is seen as one.
        name = f"screenshot-{hashlib.sha256(reply.image).hexdigest()[:6]}.{ending}"
        path = join(context.cwd, self.path or f"/tmp/{name}")
        argv = ["sh", "-c", 'mkdir -p -- "$1" && cat >"$2"', "sh", dirname(path), path]
        saved = context.sandbox.run(Command(argv, 30, stdin=reply.image, system=True))
        if not saved.ok:
            return f"The screenshot could not be saved. {saved.head.decode(errors='replace')}"
        result.outcome, result.images = "ok", [reply.image]
        cut = " The page is longer than the picture." if reply.is_cut else ""
        early = " The page was still loading." if reply.is_loading else ""
        return f"Saved.{cut}{early} To show it in your answer, write ![a caption]({quote(path)})"

    def _console(self, reply: Reply, context: ToolContext) -> str:
        if self.action == "console":
            heading, shown = "Console:", reply.messages
        else:
            news = [m for m in reply.messages if m.is_error or m.level == "dialog"]
            heading, shown = f"New in the console ({len(news)}):", news[:MAX_NEW_MESSAGES]
        if not shown:
            return "The console is empty." if self.action == "console" else ""
        lines = (f"[{each.level}] {shortened(each.text, context.masker)}" for each in shown)
        return "\n".join([heading, *lines])


def _heading(reply: Reply, context: ToolContext) -> str:
    status = f" (HTTP {reply.status})" if (reply.status or 0) >= 400 else ""
    url, title = (shortened(each, context.masker) for each in (reply.url, reply.title))
    return f"Page: {url}{status}" + (f"\nTitle: {title}" if title else "")
