"""Gets a step past a provider's refusal, so that no item or tool ends a thread for good.

What the provider names is left out. If it names nothing, and keeps refusing this request while it
takes a short one, smaller windows are tried in turn. One is opened only once it is accepted.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from agent_worker.compaction import Compactor
from agent_worker.conversation import ChooseCalls, Conversation, Draft
from agent_worker.events import Notice
from agent_worker.history import items
from agent_worker.history.items import Item
from agent_worker.history.repair import repair_all
from agent_worker.history.translation import portable, without_images
from agent_worker.history.window import Window
from agent_worker.model import errors
from agent_worker.model.errors import ProviderError, Refused, ServerError
from agent_worker.short_request import (
    accepts_short_request,
    fail_if_all_is_refused,
    mcp_tools,
    retries_after,
)

_TOO_LARGE = (errors.ContextOverflow, errors.AboveRateLimit)
# Nobody chose these or depends on them, so they are left out without a notice.
_INCIDENTAL = (
    "include",
    "max_tokens",
    "parallel_tool_calls",
    "prompt_cache_key",
    "reasoning.summary",
    "tool_choice",
)


class Recovery:
    """Takes one step."""

    def __init__(
        self,
        conversation: Conversation,
        compactor: Compactor,
        context: Sequence[Item],
        *,
        may_compact: bool,
    ) -> None:
        self._conversation = conversation
        self._compactor = compactor
        self._context = context
        self._may_compact = may_compact
        self._has_compacted = False

    def step(self, choose: ChooseCalls) -> list[int]:
        """Does `Conversation.step`. Raises the provider's refusal if nothing gets past it."""
        conversation = self._conversation
        while True:
            try:
                return conversation.step(choose=choose)
            except (Refused, ServerError) as error:
                if draft := self._without_named(conversation.window, error):
                    conversation.open(draft)
                elif isinstance(error, errors.ContextOverflow) and self._should_compact():
                    self._compactor.auto_compact(self._context, refusal=error)
                elif self._passes_unchanged(error):
                    return []
                elif draft := self._without_unnamed_tool(error):
                    conversation.open(draft)
                elif any(self._is_accepted(each, error) for each in self._smaller(error)):
                    return []
                else:
                    raise

    def _should_compact(self) -> bool:
        """Says yes once in a step, and only if there is something to compact."""
        if self._has_compacted or not (self._may_compact and self._compactor.has_material()):
            return False
        self._has_compacted = True
        return True

    def _passes_unchanged(self, error: ProviderError) -> bool:
        """Sends the same request again, so that a refusal which passes costs nothing.

        The last try follows a request that was accepted, so an outage cannot explain its refusal.
        """
        if isinstance(error, _TOO_LARGE) or not self._has_anything_to_drop():
            return False
        if isinstance(error, Refused) and self._is_accepted(None, error):
            return True
        fail_if_all_is_refused(self._conversation, error)
        return self._is_accepted(None, error)

    def _has_anything_to_drop(self) -> bool:
        window = self._conversation.window
        return bool(
            self._compactor.has_material()
            or mcp_tools(window.config)
            or any(item.has_image for item in window.items)
            or window.open_requests != window.last_request
        )

    def _without_named(self, window: Window, error: ProviderError) -> Draft | None:
        """Returns the window without what the provider named, or with known faults repaired."""
        history, draft = window.items, self._conversation.draft
        if isinstance(error, Refused) and (setting := error.setting(window.config)):
            return self._without_setting(window, setting, error)
        if not isinstance(error, _TOO_LARGE) and (repaired := repair_all(history)) != history:
            return Draft(draft(repaired, window.config), "history repaired")
        requires_call = history[-1].tag == items.CALL_REQUIRED
        if requires_call and type(error) is Refused and "tool_choice" in window.config.sent():
            return self._without_setting(window, "tool_choice", error)
        if isinstance(error, errors.ReasoningRejected):
            fewer, what = portable(history, self._conversation.recap), "earlier reasoning"
        elif isinstance(error, errors.ImageRejected):
            fewer, what = [without_images(item) for item in history], "images"
        else:
            return None
        if fewer == history:
            return None
        return Draft(draft(fewer, window.config), f"{what} rejected", [_dropped(what, error)])

    def _without_setting(self, window: Window, setting: str, error: ProviderError) -> Draft:
        lighter = self._conversation.draft(window.items, window.config.without(setting))
        if setting.startswith("tools."):
            tool = setting.removeprefix("tools.")
            return Draft(lighter, "a tool rejected", [_dropped(f"tool {tool}", error)])
        notices = [] if setting in _INCIDENTAL else [_dropped(f"setting {setting}", error)]
        return Draft(lighter, f"{setting} rejected", notices)

    def _without_unnamed_tool(self, error: ProviderError) -> Draft | None:
        """Finds by bisection an MCP tool that the provider refuses, even with no history."""
        window = self._conversation.window
        suspects = mcp_tools(window.config)
        if not suspects or isinstance(error, _TOO_LARGE):
            return None

        @cache
        def is_refused(offered: tuple[str, ...]) -> bool:
            return not accepts_short_request(self._conversation, error, offered)

        if not is_refused(suspects):
            return None
        found = bisect_left(range(len(suspects)), True, key=lambda n: is_refused(suspects[: n + 1]))
        if not is_refused((suspects[found],)):
            return None  # There are too many tools, and none is at fault.
        return self._without_setting(window, suspects[found], error)

    def _smaller(self, error: ProviderError) -> Iterator[Draft]:
        """Yields the windows to try, beginning with those that lose the least."""
        conversation, compactor = self._conversation, self._compactor
        window = conversation.window
        if self._should_compact() and (draft := compactor.after_refusal(self._context, error)):
            yield draft
        if isinstance(error, ServerError):
            return  # An outage that ends at the wrong moment must not cost more than that.
        history = [without_images(item) for item in window.items]
        if history != window.items:
            yield Draft(conversation.draft(history), "images rejected", [_dropped("images", error)])
        superseded = window.open_requests[: -len(window.last_request)]
        if superseded:
            ids = set(map(id, superseded))
            fewer = [item for item in window.items if id(item) not in ids]
            notice = _dropped("earlier messages that have no answer", error)
            yield Draft(conversation.draft(fewer), "messages rejected", [notice])
        if self._may_compact and compactor.has_material():
            yield compactor.start_over(self._context, window.open_requests, error)
            if superseded:
                yield compactor.start_over(self._context, window.last_request, error)

    def _is_accepted(self, draft: Draft | None, cause: ProviderError) -> bool:
        """Takes the step in a draft or else in the open window, and says if it was answered."""
        while True:
            try:
                self._conversation.step(draft, retries_after(cause))
            except (Refused, ServerError) as error:
                if not (draft and (lighter := self._without_named(draft.window, error))):
                    return False
                events = [*draft.events, *lighter.events]
                draft = replace(draft, window=lighter.window, events=events)
            else:
                return True


def _dropped(what: str, error: ProviderError) -> Notice:
    said = f" It said: {error.words}." if error.words else ""
    return Notice(text=f"The provider rejected the {what}, so the task goes on without.{said}")
