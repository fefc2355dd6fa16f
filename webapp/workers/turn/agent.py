"""Builds the agent from a thread's settings, runs it in the workspace, and saves its work."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from agent_worker.answers.judge import Judge
from agent_worker.attachments import Attacher
from agent_worker.calls import Calls, close_open_calls
from agent_worker.compaction import Compactor
from agent_worker.conversation import Conversation
from agent_worker.errors import TreadleError
from agent_worker.history.items import BYTES_PER_TOKEN, Json
from agent_worker.history.window import RequestConfig, Window
from agent_worker.limits import Budget
from agent_worker.loop import Agent
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.protocols import PROTOCOLS
from agent_worker.prompt.briefing import Briefing
from agent_worker.sandbox.protocol import Sandbox
from agent_worker.scripted import sample
from agent_worker.scripted.server import ScriptedServer
from agent_worker.tools import Toolbox, ToolContext, Toolset
from agent_worker.tools.base import MAX_OUTPUT_BYTES, NEW_SANDBOX
from webapp.lib import disk
from webapp.lib.db.prepared import any_where, prepared
from webapp.providers.connecting import refresh_window
from webapp.providers.toolsets import instructions_of, toolset_of
from webapp.repos.models import McpServer
from webapp.threads import attachments
from webapp.threads.models import REPAIR, Status, Step, Thread, Turn
from webapp.workers.turn.context import TurnContext
from webapp.workers.turn.failures import explain_failure
from webapp.workers.turn.guard import TurnGuard
from webapp.workers.turn.lease import LeaseLost
from webapp.workers.turn.mcp import mcp_tools
from webapp.workers.turn.news import SandboxNews
from webapp.workers.turn.protocols import on_any_protocol
from webapp.workers.turn.spending import Paused, Spend, pause_if_due
from webapp.workers.turn.tools import (
    built_in_tools,
    offered_at_start,
    offered_on_resuming,
    offers_browser,
)
from webapp.workers.turn.zdr import require_approved
from webapp.workers.workspace.checkpointer import Checkpointer
from webapp.workers.workspace.references import describe_references
from webapp.workers.workspace.workspace import Workspace, find_workspace


def run_agent(
    context: TurnContext, work: Callable[[Agent], str], notices: Sequence[str] = ()
) -> str:
    """Calls `work` with the thread's agent, and makes a checkpoint however that ends.

    The model is told `notices` before its next step.
    """
    return on_any_protocol(context, lambda: _run_in_workspace(context, work, notices))


def _run_in_workspace(
    context: TurnContext, work: Callable[[Agent], str], notices: Sequence[str]
) -> str:
    with closing(find_workspace(context)) as workspace:
        checkpointer = Checkpointer(context, workspace)
        try:
            workspace.launch_early()
            with ExitStack() as cleanup:
                agent = _prepare_agent(context, workspace, checkpointer, notices, cleanup)
                context.mark_running()
                answer = work(agent)
        except LeaseLost:
            raise
        except Exception:
            _save_after_failure(context, checkpointer)
            raise
        checkpointer.save_at_end()
        return answer


def _save_after_failure(context: TurnContext, checkpointer: Checkpointer) -> None:
    """Saves the work. If that fails too, it adds a notice, so as not to hide the first failure."""
    try:
        checkpointer.save_at_end()
    except (TreadleError, OSError) as error:
        if disk.as_full_disk(error):
            raise
        context.add_notice(explain_failure(context.thread, error))


def _prepare_agent(
    context: TurnContext,
    workspace: Workspace,
    checkpointer: Checkpointer,
    notices: Sequence[str],
    cleanup: ExitStack,
) -> Agent:
    """Loads the history, opens the workspace and starts the tools, in that order."""
    thread, journal, model = context.thread, context.journal, context.thread.model
    endpoint = endpoint_of(thread, cleanup)
    refresh_window(model, context.stop)
    servers = [] if thread.is_isolated else _mcp_servers(thread.repository_id)
    guard = TurnGuard(context.lease, servers)
    budget = budget_of(context)
    resumed = budget.steps > 0
    earlier_spend = Spend.since_last_pause(context.turn) if resumed else Spend()
    toolset = toolset_of(model)

    # Interrupted calls are closed first, so that they are even if the workspace does not open.
    stored = journal.last_window()
    window = stored or Window(0, request_config(thread, []))
    specs = built_in_tools(thread, toolset, endpoint.dialect, browser=True)
    close_open_calls(journal, window, specs, unstarted_too=thread.stop_requested or not resumed)

    tool_context = _open_workspace(context, workspace, notices, has_worked=bool(stored))
    news = cleanup.enter_context(closing(SandboxNews(context, workspace, tool_context)))

    def refresh_workspace() -> None:
        tool_context.notices += checkpointer.take_notices()
        workspace.run_due_scripts(tool_context.notices)

    def before_step() -> None:
        try:
            pause_if_due(earlier_spend.plus(journal.spend), thread.team, model)
        except Paused:
            guard.check_funds()  # Nobody is asked whether to go on with a turn that cannot.
            raise
        refresh_workspace()
        news.pass_on()

    refresh_workspace()  # An MCP server may need what the resume script starts.
    browser = offers_browser(toolset, window, workspace.sandbox, resumed=resumed)
    own_tools = built_in_tools(thread, toolset, endpoint.dialect, browser=browser)
    mcp = mcp_tools(context, workspace.sandbox, servers, cleanup)
    specs = [*own_tools, *map(guard.zdr.guard_tool, mcp)]
    tools = Toolbox(specs, tool_context)
    if resumed:
        offered = offered_on_resuming(own_tools, window)
    else:
        web_search = tool_context.rules.web_search and endpoint.dialect.web_search
        offered = offered_at_start(tools, web_search=web_search)
    config = request_config(thread, [tool for tool in offered if guard.zdr.allows(tool)])

    client = context.model_client(endpoint, guard)
    judge = Judge(journal, journal, small_model=toolset == Toolset.SIMPLE)
    conversation = Conversation(
        client,
        endpoint.dialect,
        journal,
        window,
        budget,
        judge,
        while_thinking=checkpointer.saving_meanwhile,
        attach=Attacher(tool_context, partial(attachments.store, thread)),
    )
    if not (window.open_calls and config.same_model(window.config)):
        conversation.use(config)
    instructions = _instructions(thread, workspace)
    after_stop = bool(window.items) and not resumed and _was_stopped(thread)
    briefing = Briefing(tool_context, thread.branch, timezone.localdate(), instructions, after_stop)
    briefing.recall(window)
    if workspace.lacks_calls:  # The calls that have yet to run may depend on the lost changes.
        close_open_calls(journal, conversation.window, specs, unstarted_too=True)
    return Agent(
        conversation=conversation,
        briefing=briefing,
        calls=Calls(conversation, tools, journal),
        compactor=Compactor(conversation, model.compaction_limit, model.window),
        inbox=journal,
        stop=context.stop,
        before_step=before_step,
    )


@prepared
def _mcp_servers(repository: int) -> QuerySet[McpServer]:
    return McpServer.objects.filter(repository=repository).order_by("name")


def _open_workspace(
    context: TurnContext, workspace: Workspace, notices: Sequence[str], *, has_worked: bool
) -> ToolContext:
    told = [*workspace.open(), *notices]
    kept = workspace.keep_for_agent()
    tool_context = tool_context_for(context, workspace.sandbox, told)
    if kept and kept.sandbox.run_id and kept.sandbox.run_id is kept.agent_state.run_id:
        return replace(tool_context, sessions=kept.agent_state.sessions)
    if has_worked:
        tool_context.notices.insert(0, NEW_SANDBOX)
    return tool_context


def endpoint_of(thread: Thread, cleanup: ExitStack) -> Endpoint:
    if any_where(Thread, pk=thread.pk, zdr=True):
        require_approved(thread.model.provider)
    if not thread.model.provider.scripted:
        return thread.model.provider.endpoint()
    server = ScriptedServer(sample.script, pace=sample.PACE_SECONDS)
    return Endpoint(cleanup.enter_context(server).url)


def budget_of(context: TurnContext) -> Budget:
    """Returns the team's limits for a turn, with what this turn's earlier claims have spent."""
    team, turn = context.thread.team, context.turn
    used = _tokens_of_steps(turn.pk)
    limits = (team.max_steps, team.max_minutes, team.max_tokens)
    return Budget(*limits, seconds=turn.worked_seconds, steps=len(used), tokens=sum(map(sum, used)))


@prepared
def _tokens_of_steps(turn: int) -> QuerySet[Step, tuple[int, int]]:
    steps = Step.objects.filter(turn=turn).exclude(cause=REPAIR)
    return steps.values_list("input_tokens", "output_tokens")


def request_config(thread: Thread, tools: list[Json]) -> RequestConfig:
    model, provider = thread.model, thread.model.provider
    dialect, effort = provider.endpoint().dialect, thread.rules.effort
    return PROTOCOLS[dialect.protocol].request_config(
        origin=f"{provider.pk} {provider.dialect} {provider.base_url}",
        dialect=dialect,
        model=model.name,
        instructions=instructions_of(model),
        tools=tools,
        cache_key=str(thread.pk),
        effort=model.reasoning_effort if effort == "default" else effort,
    )


def tool_context_for(context: TurnContext, sandbox: Sandbox, notices: list[str]) -> ToolContext:
    """Gives the opened sandbox the thread's rights, and returns what tools need to run in it."""
    rules = context.journal.rules()
    sandbox.set_rights(rules.rights)
    # One output may take an eighth of the window, so that a small one holds several steps.
    output_bytes = min(MAX_OUTPUT_BYTES, context.thread.model.window * BYTES_PER_TOKEN // 8)
    return ToolContext(
        sandbox, context.masker, context.stop, output_bytes, rules=rules, notices=notices
    )


def _instructions(thread: Thread, workspace: Workspace) -> str:
    parts = [thread.team.instructions, thread.repository.instructions]
    parts += [*workspace.setup.instructions(), describe_references(thread)]
    return "\n\n".join(filter(None, parts))


def _was_stopped(thread: Thread) -> bool:
    """Says whether the agent's previous turn was stopped before it finished."""
    return _last_outcome(thread.pk) == [Status.CANCELLED]


@prepared
def _last_outcome(thread: UUID) -> QuerySet[Turn, str]:
    ended = Turn.objects.filter(thread=thread).requests().exclude(outcome="")
    return ended.reverse().values_list("outcome", flat=True)[:1]
