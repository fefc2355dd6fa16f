"""Builds the reviewing agent: the usual one, in a scratch sandbox, with the tools for findings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.utils import timezone

from agent_worker.answers.judge import Judge
from agent_worker.calls import Calls, close_open_calls
from agent_worker.compaction import Compactor
from agent_worker.conversation import Conversation
from agent_worker.environment.repair.journal import ScratchJournal
from agent_worker.history.window import Window
from agent_worker.loop import Agent
from agent_worker.prompt import prompt_text
from agent_worker.review.briefing import BaseBriefing
from agent_worker.review.tools import review_tools
from agent_worker.rules import Rules
from agent_worker.tools import Toolbox, Toolset, built_in
from webapp.providers.toolsets import toolset_of
from webapp.workers.review.state import RoundState
from webapp.workers.turn.agent import budget_of, endpoint_of, request_config, tool_context_for
from webapp.workers.turn.guard import TurnGuard
from webapp.workers.turn.spending import Paused, Spend, pause_if_due

FRESH = "The workspace is a fresh checkout of the change. Your earlier scratch files are gone."


@contextmanager
def reviewing_agent(state: RoundState) -> Iterator[Agent]:
    """Yields the agent. It has no MCP servers and no web search, as it reads what anyone wrote."""
    change, context = state.change, state.change.context
    thread, journal, model = context.thread, context.journal, context.thread.model
    with ExitStack() as cleanup:
        endpoint, guard = endpoint_of(thread, cleanup), TurnGuard(context.lease)
        budget, toolset = budget_of(context), toolset_of(model)
        resumed = budget.steps > 0
        earlier_spend = Spend.since_last_pause(context.turn) if resumed else Spend()
        freeform, can_ask = (
            endpoint.dialect.takes_freeform(model.name),
            thread.rules.policy != "never",
        )
        specs = [*built_in(toolset, freeform_patch=freeform, can_ask=can_ask), *review_tools(state)]
        stored = journal.last_window()
        window = stored or Window(0, request_config(thread, []))
        close_open_calls(journal, window, specs, unstarted_too=thread.stop_requested or not resumed)

        on_base, runner = change.instructions(), change.runner()
        opened = runner.sandbox_at(change.git, change.round.head, change.head_files)
        sandbox = cleanup.enter_context(opened)
        notices = [FRESH, *runner.notices] if stored else [*runner.notices]
        tools = Toolbox(specs, tool_context_for(context, sandbox, notices))
        config = request_config(thread, tools.definitions())
        # To the judge it is read-only, or a small model would be urged to edit the repository.
        read_only = ScratchJournal(journal, Rules(mode="read-only"))  # type: ignore[arg-type]
        judge = Judge(journal, read_only, small_model=toolset == Toolset.SIMPLE)
        client = context.model_client(endpoint, guard)
        conversation = Conversation(client, endpoint.dialect, journal, window, budget, judge)
        if not (window.open_calls and config.same_model(window.config)):
            conversation.use(config)
        parts = [prompt_text("review"), thread.team.instructions, thread.repository.instructions]
        instructions = "\n\n".join(filter(None, [*parts, *runner.instructions]))
        briefing = BaseBriefing(tools.context, thread.branch, timezone.localdate(), instructions)
        briefing.use_base(on_base, change.round.base_tip)
        briefing.recall(window)

        def before_step() -> None:
            state.note_pages_read()
            try:
                pause_if_due(earlier_spend.plus(journal.spend), thread.team, model)
            except Paused:
                guard.check_funds()
                raise

        context.mark_running()
        yield Agent(
            conversation=conversation,
            briefing=briefing,
            calls=Calls(conversation, tools, journal),
            compactor=Compactor(conversation, model.compaction_limit, model.window),
            inbox=journal,
            stop=context.stop,
            before_step=before_step,
        )
