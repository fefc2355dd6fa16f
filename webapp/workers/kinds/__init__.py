"""The kinds of turn, one module each.

A module's `run` does the turn's work and returns its answer, which may be empty. The thread's kind
chooses the module, and in a task the turn's job does. A command loads only those that it uses.
"""

from importlib import import_module

from webapp.threads.models import Job, ThreadKind
from webapp.workers.turn.context import TurnContext

JOBS: dict[str, str] = {
    Job.AGENT: "agent",
    Job.COMPACT: "compact",
    Job.CHECK: "check",
    Job.PUBLISH: "publish",
    Job.UPDATE: "update",
}
KINDS: dict[str, str] = {
    ThreadKind.REVIEW: "review",
    ThreadKind.TRIAL: "trial",
    ThreadKind.COMPARISON: "compare",
    ThreadKind.CASE_SEARCH: "case_search",
    ThreadKind.REPLAY: "replay",
}
# What the modules of a turn import only when they need it.
_LATE = (
    "agent_worker.lib.markdown",
    "pathspec",
    "webapp.workers.workspace.repair",
    "webapp.workers.workspace.trial",
    "yaml",
)


def load_all() -> None:
    """Spares a server's turns the wait, and code from an upgrade that is half unpacked."""
    for name in (*JOBS.values(), *KINDS.values()):
        import_module(f".{name}", __name__)
    for name in _LATE:
        import_module(name)


def run(context: TurnContext) -> str:
    """Does the work of the claimed turn, and returns its answer."""
    kind = context.thread.kind
    name = JOBS[context.turn.job] if kind == ThreadKind.TASK else KINDS[kind]
    answer: str = import_module(f".{name}", __name__).run(context)
    return answer
