"""Builds the usual agent with a prompt, tools and history for repairing a setup, and runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from importlib.resources import files

from agent_worker.answers.judge import Judge
from agent_worker.calls import Calls
from agent_worker.compaction import Compactor
from agent_worker.conversation import Conversation
from agent_worker.environment import runtimes
from agent_worker.environment.definition import Definition
from agent_worker.environment.repair.journal import Recorder, ScratchJournal
from agent_worker.environment.repair.tries import Tries, end_of
from agent_worker.events import InstructionsRead
from agent_worker.history import items
from agent_worker.history.items import Item, Json
from agent_worker.history.window import RequestConfig, Window
from agent_worker.journal import Incoming
from agent_worker.limits import Budget
from agent_worker.loop import Agent
from agent_worker.model.client import ModelClient
from agent_worker.model.dialects import Dialect
from agent_worker.prompt.briefing import Briefing
from agent_worker.rules import Rules
from agent_worker.sandbox.protocol import Command
from agent_worker.tools import Toolbox, ToolContext
from agent_worker.tools.shell import Shell
from agent_worker.workspace.checkout import require

INSTRUCTIONS = files(__package__).joinpath("prompt.md").read_text("utf-8").strip()
INSTALL_SECONDS = 300
# They hold other people's work, and commit messages that quote tasks and issues.
_HIDE_BRANCHES = """set -o pipefail
git for-each-ref --no-merged HEAD --format='delete %(refname)' | git update-ref --no-deref --stdin
"""
_NOT_TRIED = (
    "Nothing is repaired until try_setup says so. Call it now with the whole script, or say in "
    "one sentence why no script can work."
)


@dataclass(frozen=True)
class Asked:
    """The model that does the repair."""

    client: ModelClient
    dialect: Dialect
    configure: Callable[[str, list[Json]], RequestConfig]
    """Makes the settings of a request from its instructions and tools."""
    compaction_limit: int
    window: int


class _ShortBriefing(Briefing):
    """Tells only of the sandbox's programs. The other messages are about doing a task."""

    def context(self, rules: Rules) -> list[Item]:
        return _about_the_sandbox(super().context(rules))

    def news(self, window: Window) -> list[Item]:
        return _about_the_sandbox(super().news(window))

    def take_files_read(self, window: Window) -> InstructionsRead | None:
        return None

    def requests(self, messages: Sequence[Incoming]) -> list[Item]:
        return [items.message("user", each.text, items.REQUEST) for each in messages]


def _about_the_sandbox(messages: list[Item]) -> list[Item]:
    return [each for each in messages if each.tag == "environment"]


def run_repair(
    model: Asked, context: ToolContext, recorder: Recorder, budget: Budget, tries: Tries, log: str
) -> None:
    """Returns when the model gives up. Raises Stopped when `tries` ends it, or as a turn does."""
    hidden = context.sandbox.run(Command(["bash", "-ec", _HIDE_BRANCHES], 120), context.stop)
    context.stop.check()
    require(hidden, "The other branches could not be hidden")
    # If that fails, it may be the very fault, which the model finds in the log.
    script = runtimes.script_for_open_sandbox(tries.failed.runtimes)
    context.sandbox.run(Command(["bash", "-c", script], INSTALL_SECONDS), context.stop)
    context.stop.check()
    journal = ScratchJournal(recorder, context.rules)
    tools = Toolbox([Shell.simple_spec(can_ask=False), tries.spec()], context)
    window = Window(1, model.configure(INSTRUCTIONS, tools.definitions()))
    # To the judge it is read-only, or a small model would be urged to edit the repository.
    judge = Judge(journal, ScratchJournal(recorder, Rules(mode="read-only")))
    conversation = Conversation(model.client, model.dialect, journal, window, budget, judge)
    agent = Agent(
        conversation=conversation,
        briefing=_ShortBriefing(context, "the default branch", date.today(), ""),
        calls=Calls(conversation, tools, journal),
        compactor=Compactor(conversation, model.compaction_limit, model.window),
        inbox=journal,
        stop=context.stop,
    )
    journal.send(context.masker.mask(_request(tries.failed, context, log)))
    agent.run_turn()
    if not tries.count:
        journal.send(_NOT_TRIED)
        agent.run_turn()


def _request(failed: Definition, context: ToolContext, log: str) -> str:
    parts = {
        "setup_script": failed.setup_script,
        "checks": failed.checks,
        "resume_script": failed.resume_script,
        "installed_before_the_script": ", ".join(
            f"{name} {version}".strip() for name, version in failed.runtimes.items()
        ),
        "services": ", ".join(each.name for each in failed.services),
        "variables": "\n".join(f"{name}={value}" for name, value in failed.variables.items()),
        "only_reachable_hosts": ", ".join(context.rules.hosts) or "none",
        "end_of_log": end_of(log, context),
    }
    shown = [f"<{name}>\n{text.strip()}\n</{name}>" for name, text in parts.items() if text]
    return "\n\n".join(["The checks cannot start after this setup.", *shown])
