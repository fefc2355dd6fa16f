"""Chooses the tools that a turn can run, and those that its model is offered."""

from collections.abc import Sequence

from agent_worker.browser.session import find_browser
from agent_worker.history.items import Json
from agent_worker.history.window import Window
from agent_worker.model.dialects import Dialect
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.tools import Toolbox, Toolset, ToolSpec, built_in
from agent_worker.tools.browser import Browser
from agent_worker.tools.toolsets import BUILT_IN_NAMES
from webapp.threads.models import Thread


def built_in_tools(
    thread: Thread, toolset: Toolset, dialect: Dialect, *, browser: bool
) -> list[ToolSpec]:
    return built_in(
        toolset,
        freeform_patch=dialect.takes_freeform(thread.model.name),
        can_ask=thread.rules.policy != "never",
        browser=browser,
    )


def offers_browser(toolset: Toolset, window: Window, sandbox: Sandbox, *, resumed: bool) -> bool:
    # Once offered it stays, since another list of tools opens a new window.
    if any(tool.get("name") == Browser.name for tool in window.config.tools):
        return True
    if resumed or toolset == Toolset.SIMPLE:
        return False
    return find_browser(sandbox) is not None


def offered_at_start(tools: Toolbox, *, web_search: bool) -> list[Json]:
    return [*tools.definitions(), *([{"type": "web_search"}] if web_search else [])]


def offered_on_resuming(own: Sequence[ToolSpec], window: Window) -> list[Json]:
    """Returns the tools that the turn began with, but for those that suit its model."""
    kept = [tool for tool in window.config.tools if tool.get("name") not in BUILT_IN_NAMES]
    return [*(spec.definition for spec in own), *kept]
