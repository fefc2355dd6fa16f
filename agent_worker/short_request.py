"""Tells a refusal of the conversation from a provider that refuses every request."""

from collections.abc import Container
from contextlib import suppress

from agent_worker.conversation import Conversation
from agent_worker.history import items
from agent_worker.history.window import RequestConfig, tool_name
from agent_worker.model.errors import CutShort, ProviderError, Refused, ServerError, Transient


def retries_after(error: ProviderError) -> int:
    """Returns the retries for each further request. A server error has used them up already."""
    return 0 if isinstance(error, ServerError) else Transient.retries


def mcp_tools(config: RequestConfig) -> tuple[str, ...]:
    """Returns the MCP tools that are sent, as `RequestConfig.without` names them."""
    names = [tool_name(tool) for tool in config.sent().get("tools", [])]
    return tuple(f"tools.{name}" for name in names if name.startswith("mcp__"))


def accepts_short_request(
    conversation: Conversation, cause: ProviderError, offered: Container[str] = ()
) -> bool:
    """Sends a request that has no history, and of the MCP tools only those in `offered`."""
    config = conversation.window.config
    config = config.without(*(each for each in mcp_tools(config) if each not in offered))
    asked = conversation.draft([items.message("user", "Say OK.")], config)
    try:
        with suppress(CutShort):
            conversation.side_request(
                conversation.model.respond, asked, "test request", retries=retries_after(cause)
            )
    except (Refused, ServerError):
        return False
    return True


def fail_if_all_is_refused(conversation: Conversation, error: ProviderError) -> None:
    """Raises unless a short request passes, since giving up history would then gain nothing."""
    if accepts_short_request(conversation, error):
        return
    if not isinstance(error, Refused):
        raise error
    refused = Refused(
        f"The provider refuses even a short request with no history ({error.words}). "
        "Check the account and the model with the provider, then retry."
    )
    refused.words = error.words
    raise refused
