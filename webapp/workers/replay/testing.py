"""Runs checks for an eval, in fresh sandboxes that have no network and no later commit."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from agent_worker.environment.checks import Check
from agent_worker.replay.scoring import Reports
from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.commits import Commits, commits_on
from webapp.environments.effective import Effective
from webapp.workers.publishing.runner import CheckRunner
from webapp.workers.turn.context import TurnContext
from webapp.workers.workspace.workspace import find_workspace


@dataclass(frozen=True)
class Tester:
    environment: Effective
    git: Commits
    """On the host. It has the later commits, of which a sandbox gets only the tree to be run."""
    runner: CheckRunner

    def run(self, tree: str, checks: Sequence[Check], remark: str) -> Reports:
        runs = self.runner.on_tree(self.git, tree, checks, remark)
        return {check.command: run.report for check, run in zip(checks, runs, strict=True)}


@contextmanager
def tester_for(context: TurnContext, work: Checkpoint | None) -> Iterator[Tester]:
    """Yields a tester on the thread's base commit, whose `git` also has the files of `work`."""
    with closing(find_workspace(context)) as workspace:
        environment, source = workspace.settle(), workspace.source
    with commits_on(source.whole, work) as git:
        yield Tester(environment, git, CheckRunner(context, environment, source, hosts=()))
