"""Checks a commit, records its proof, and hands its failures back to the agent."""

import json
from collections.abc import Sequence

from django.utils.crypto import salted_hmac
from django.utils.functional import cached_property

from agent_worker.environment.checks import Check, CheckResult
from agent_worker.proof.change import Change
from agent_worker.proof.compare import Comparison
from agent_worker.proof.model import Proof
from agent_worker.proof.runs import Runs
from agent_worker.proof.steps import may_run_tests
from agent_worker.proof.summary import summarize
from agent_worker.reports.configuration import runner_configuration
from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.commits import Commits
from agent_worker.workspace.parts import readable
from webapp.environments.effective import Effective
from webapp.pulls import prompts
from webapp.pulls.models import RESULTS, Commit
from webapp.repos.source import Source
from webapp.threads import record
from webapp.threads.models import Thread
from webapp.workers.publishing.base_runs import BaseRuns
from webapp.workers.publishing.judging import Judge
from webapp.workers.publishing.proving import Prover
from webapp.workers.publishing.runner import CheckRunner
from webapp.workers.turn.context import HandedBack, TurnContext
from webapp.workers.workspace import checkpoints


class Checks:
    def __init__(
        self, context: TurnContext, environment: Effective, source: Source, *, agent_fixes: bool
    ) -> None:
        self._context, self._thread = context, context.thread
        self.environment = environment
        self._runner = CheckRunner(context, environment, source)
        self._judge = Judge(environment, context.masker.mask)
        self._agent_fixes = agent_fixes
        self.checks = environment.checks
        self.unrunnable = environment.unrunnable_checks

    @cached_property
    def _key(self) -> str:
        hosts = self._context.journal.rules().hosts
        return conditions_of(self.environment, hosts, self._thread.repository.toolchains)

    def run(self, git: Commits, commit: Commit) -> None:
        """Checks a commit, unless it has been checked in this environment and on this base.

        Raises HandedBack if the agent is to fix a failure.
        """
        earlier = commit.proof
        if commit.environment == self._key and (earlier is None or earlier.base == commit.base):
            if self._thread.checked_tree != commit.checkpoint_tree:
                with self._context.lease.writing() as thread:
                    self._note_verdict(thread, commit)
            return
        saved = checkpoints.load(self._thread, self._context.stop)
        self._record(commit, *self.measure(git, commit, saved))

    def measure(
        self, git: Commits, commit: Commit, saved: Checkpoint | None
    ) -> tuple[list[CheckResult], Proof, list[tuple[CheckResult, Comparison]]]:
        """Returns the results, the proof, and the failures that an agent should fix."""
        mask = self._context.masker.mask
        changed = list(git.changes(commit.tree, [commit.base]))
        due = [check for check in self.checks if check.applies_to(changed)]
        config = runner_configuration(changed, [check.command for check in due]) if due else []
        change = Change(git, commit.base, git.tree_of(commit.checkpoint_tree))
        comparisons = self._compare(git, commit, saved, change, due, bool(config)) if due else []
        judged = [(self._judge.result_of(each), each) for each in comparisons]
        ran = (result for result, _ in judged)
        results = [
            next(ran)
            if check in due
            else CheckResult(command=mask(check.command), outcome="skipped")
            for check in self.checks
        ]
        for command, reason in self.unrunnable.items():
            results.append(CheckResult(command=mask(command), outcome="not_started", reason=reason))
        proof = summarize(comparisons, results, change, mask)
        proof.base, proof.runner_config = commit.base, [mask(readable(path)) for path in config]
        return results, proof, [x for x in judged if self._judge.goes_back(*x)]

    def _compare(
        self,
        git: Commits,
        commit: Commit,
        saved: Checkpoint | None,
        change: Change,
        due: list[Check],
        reconfigures: bool,
    ) -> list[Comparison]:
        first = self._runner.on_commit(git, commit.sha, saved, due)
        runs = [
            Runs(self._judge.trusted(check, run)) for check, run in zip(due, first, strict=True)
        ]
        # A command that gives no results may have given some before the change took its tests.
        may_hide_tests = reconfigures or change.alters_test_files
        wanted, in_order = [], False
        for place, (check, each) in enumerate(zip(due, runs, strict=True)):
            run = each.change
            if self._judge.cannot_be_compared(check, run):
                continue
            by_test = run.report is not None or (may_hide_tests and may_run_tests(check.command))
            in_order |= by_test
            if by_test or run.outcome != "ok":
                wanted.append(place)
        bases = BaseRuns(self._context, self._runner, self._key)
        for place, on_base in bases.results(due, wanted, in_order=in_order).items():
            runs[place].base = on_base
        return Prover(self._runner, git, change, due, runs).prove(commit.sha, saved)

    def _record(
        self,
        commit: Commit,
        results: list[CheckResult],
        proof: Proof,
        to_fix: list[tuple[CheckResult, Comparison]],
    ) -> None:
        lease, most = self._context.lease, self.environment.settings.check_rounds
        rounds = self._thread.commits.filter(handed_back_in=lease.turn).count()
        goes_back = bool(to_fix) and rounds < most and self._agent_fixes
        commit.environment = self._key
        commit.sealed_results = self._thread.key.seal(RESULTS.dump_json(results))
        commit.sealed_proof = self._thread.key.seal(proof.model_dump_json()) if results else b""
        commit.handed_back_in = lease.turn if goes_back else None
        commit.status = ""
        with lease.writing() as thread:
            commit.save()
            thread.publications.filter(described=commit.sha).update(described="")
            self._note_verdict(thread, commit)
            summary = _summary(commit, results)
            # An answer is followed by what Treadle saw, which has the same line.
            if proof.is_per_test and (goes_back or not self._agent_fixes):
                summary += f" Tests: {proof.headline}."
            if goes_back:
                failed = [result for result, _ in to_fix]
                tests = [test for _, comparison in to_fix for test in comparison.faults]
                prompt = prompts.about_checks(failed, tests, prompts.room_in(self._thread.model))
                summary += f" That goes back to the agent ({rounds + 1} of {most})."
                self._context.hand_back(thread, prompt, summary)
            elif results:
                record.add_events(thread, [self._context.notice(summary)])
        if goes_back:
            raise HandedBack

    def _note_verdict(self, locked: Thread, commit: Commit) -> None:
        for thread in (locked, self._thread):
            thread.verdict, thread.checked_tree = commit.verdict, commit.checkpoint_tree
        locked.save(update_fields=["verdict", "checked_tree"])


def conditions_of(environment: Effective, hosts: Sequence[str], toolchains: list[str]) -> str:
    """Hashes all that can change a commit's results. The hash is keyed, as secrets go into it."""
    settings = environment.settings
    parts: list[object] = [
        [environment.definition.checks, environment.setup_script, environment.resume_script],
        [settings.image, toolchains, environment.variables],
        [settings.secrets, settings.agent_secrets],
        [environment.setup_hosts, settings.hosts_for_agent(), hosts],
    ]
    if environment.report and (proof := environment.report.proof):
        # The same script can work once a server is back.
        parts.append([proof.failed_script, *(each.started for each in proof.checks)])
    if environment.unrunnable_checks:
        parts.append(environment.unrunnable_checks)
    return salted_hmac("checks", json.dumps(parts, sort_keys=True), algorithm="sha256").hexdigest()


def _summary(commit: Commit, results: list[CheckResult]) -> str:
    ran = [each for each in results if each.outcome != "skipped"]
    failed = [each for each in ran if each.failed]
    if not ran:
        return "No check applies to the changed paths."
    sentences = []
    if failed:
        sentences.append(f"{len(failed)} of {len(ran)} checks failed on {commit.sha[:10]}.")
    if unstarted := sum(each.outcome == "not_started" for each in ran):
        sentences.append(f"{unstarted} of {len(ran)} checks could not test the change.")
    if not sentences and any(each.already_failing for each in ran):
        return f"Tests fail on {commit.sha[:10]}, and the same ones fail on the base."
    return " ".join(sentences) or f"Treadle's checks pass on {commit.sha[:10]}."
