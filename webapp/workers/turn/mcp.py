"""Connects a turn to its repository's MCP servers."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from agent_worker.lib.masking import Masker
from agent_worker.mcp import connect
from agent_worker.mcp.config import OAuth, ServerConfig
from agent_worker.model.protocols import PROTOCOLS
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.tools import ToolSpec
from webapp.lib.db.connections import release_connection
from webapp.repos.models import McpServer, SignIn
from webapp.workers.turn.context import TurnContext


def mcp_tools(
    context: TurnContext, sandbox: Sandbox, servers: list[McpServer], cleanup: ExitStack
) -> list[ToolSpec]:
    """Returns the servers' tools. Under ZDR the remote ones are left out."""
    allowed = [each for each in servers if not (context.lease.zdr and each.is_remote)]
    if context.thread.is_on_a_fork:
        allowed = _without_values(context, allowed)
    if not allowed:
        return []
    context.show_progress("Starting the MCP servers")
    protocol = PROTOCOLS[context.thread.model.provider.endpoint().dialect.protocol]
    configs = [_config(each, context.masker) for each in allowed]
    release_connection()
    specs, problems = connect(configs, sandbox, context.stop, cleanup, protocol.MAX_MCP_TOOLS)
    if problems:
        context.journal.add_events([context.notice(text) for text in problems])
    return specs


def _without_values(context: TurnContext, servers: list[McpServer]) -> list[McpServer]:
    """Leaves out the commands that have variables, which a fork's code could read."""
    left_out = [each for each in servers if each.values and not each.is_remote]
    for each in left_out:
        context.add_notice(
            f"The MCP server {each.name} is left out, since a fork's code could read its variables."
        )
    return [each for each in servers if each not in left_out]


def _config(server: McpServer, masker: Masker) -> ServerConfig:
    if server.sign_in == SignIn.NONE:
        return server.config()
    return replace(server.config(), oauth=partial(_oauth, server, masker))


def _oauth(server: McpServer, masker: Masker) -> OAuth:
    from webapp.repos.mcp_oauth import OAuthClient

    return OAuthClient(server, masker)
