"""Runs an environment's checks on a commit, where the agent has left nothing behind."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property

from django.utils.crypto import salted_hmac

from agent_worker.environment.checks import Check, CheckResult
from agent_worker.environment.proof import BASE_REMARK, BLIND, any_passed, has_new_failures
from agent_worker.environment.snapshot import unpack
from agent_worker.sandbox.protocol import Rights, Sandbox
from agent_worker.tools import Result
from agent_worker.workspace.checkout import move_head
from agent_worker.workspace.checkpoint import Checkpoint
from agent_worker.workspace.commits import Commits
from webapp.environments.effective import Effective
from webapp.pulls import prompts
from webapp.pulls.models import RESULTS, Commit
from webapp.repos.source import Source
from webapp.threads import record
from webapp.threads.models import Thread, Verdict
from webapp.workers.turn.context import HandedBack, TurnContext
from webapp.workers.workspace import checkpoints
from webapp.workers.workspace.backend import get_backend
from webapp.workers.workspace.scripts import finding_of, run_check, tail_of
from webapp.workers.workspace.setup import EnvironmentSetup


class Checks:
    def __init__(
        self, context: TurnContext, environment: Effective, source: Source, *, agent_fixes: bool
    ) -> None:
        self._context, self._thread = context, context.thread
        self._environment = environment
        self._source = source
        self._agent_fixes = agent_fixes
        self.checks = environment.checks
        self.unrunnable = environment.unrunnable_checks

    @cached_property
    def _key(self) -> str:
        hosts = self._context.journal.rules().hosts
        return _conditions(self._environment, hosts, self._thread.repository.toolchains)

    def run(self, git: Commits, commit: Commit) -> None:
        """Checks a commit, unless it has been checked in this same environment.

        Raises HandedBack if the agent is to fix a failure.
        """
        if commit.environment == self._key:
            if self._thread.checked_tree != commit.checkpoint_tree:
                with self._context.lease.writing() as thread:
                    self._note_verdict(thread, commit)
            return
        changed = list(git.changes(commit.tree, [commit.base]))
        mask = self._context.masker.mask
        results = [CheckResult(command=mask(c.command), outcome="skipped") for c in self.checks]
        pairs = zip(self.checks, results, strict=True)
        due = [(check, result) for check, result in pairs if check.applies_to(changed)]
        if due:
            saved = checkpoints.load(self._thread, self._context.stop)
            with self._fresh_sandbox(saved) as sandbox:
                with git.pack(commit.sha, commit.base) as pack:
                    move_head(sandbox, commit.sha, pack, saved, self._context.stop)
                for check, result in due:
                    self._fill(result, run_check(self._context, sandbox, check))
        failed = [(c, r) for c, r in due if r.failed and not self._is_known_to_be_slow(r)]
        self._try_on_base(failed)
        for _, result in failed:
            if result.reason and not result.base_started and not _ran_and_got_worse(result):
                result.outcome = "not_started"
        for command, reason in self.unrunnable.items():
            results.append(CheckResult(command=mask(command), outcome="not_started", reason=reason))
        self._record(commit, results)

    def _fill(self, result: CheckResult, ran: Result) -> None:
        result.outcome, result.exit_code = ran.outcome, ran.exit_code
        result.tail = tail_of(ran.output)
        # What an admin saved is judged by its exit code alone.
        if self._environment.is_automatic and (found := finding_of(ran)).verdict == "not_started":
            result.reason = found.reason
            if ran.outcome == "ok":
                result.outcome = "not_started"
        elif ran.outcome == "ok" and self._in_the_proof(result) == "blind":
            result.outcome, result.reason = "not_started", BLIND

    def _in_the_proof(self, result: CheckResult) -> str:
        """Returns the check's verdict on the default branch, or "" if it has none."""
        proof = self._environment.report.proof if self._environment.report else None
        verdicts = {each.command: each.verdict for each in proof.checks} if proof else {}
        return verdicts.get(result.command, "")

    def _is_known_to_be_slow(self, result: CheckResult) -> bool:
        """Says whether the check timed out as it did in the proof, so that the base would too."""
        return result.outcome == "timed_out" and self._in_the_proof(result) == "slow"

    def _is_for_the_agent(self, result: CheckResult) -> bool:
        """Says whether a failure goes back. In an automatic environment it must be a new one."""
        if not (result.failed and self._environment.is_automatic):
            return result.failed
        if not result.base_fails:
            return not self._is_known_to_be_slow(result)
        no_longer_starts = bool(result.reason) and result.base_started
        return no_longer_starts or has_new_failures(result.tail, result.base_tail)

    def _try_on_base(self, failed: Sequence[tuple[Check, CheckResult]]) -> None:
        """Runs failed checks on the base commit too, unless their result there is known."""
        base = self._thread.base_commit
        earlier = self._thread.commits.filter(base=base, environment=self._key)
        known = {r.command: r for each in earlier for r in each.results if r.failed or r.base_fails}
        unknown = []
        for check, result in failed:
            if before := known.get(result.command):
                result.base_fails, result.base_tail = before.base_fails, before.base_tail
                result.base_started = before.base_started
            else:
                unknown.append((check, result))
        if base and unknown:
            with self._fresh_sandbox(None) as sandbox:
                for check, result in unknown:
                    on_base = run_check(self._context, sandbox, check, BASE_REMARK)
                    if on_base.outcome != "ok":
                        result.base_fails, result.base_tail = True, tail_of(on_base.output)
                        result.base_started = finding_of(on_base).verdict != "not_started"

    def _record(self, commit: Commit, results: list[CheckResult]) -> None:
        lease, most = self._context.lease, self._environment.settings.check_rounds
        failed = [each for each in results if self._is_for_the_agent(each)]
        rounds = self._thread.commits.filter(handed_back_in=lease.turn).count()
        goes_back = bool(failed) and rounds < most and self._agent_fixes
        commit.environment = self._key
        commit.sealed_results = self._thread.key.seal(RESULTS.dump_json(results))
        commit.handed_back_in = lease.turn if goes_back else None
        with lease.writing() as thread:
            commit.save()
            thread.publications.filter(described=commit.sha).update(described="")
            self._note_verdict(thread, commit)
            summary = _summary(commit, results)
            if goes_back:
                prompt = prompts.about_checks(failed, prompts.room_in(self._thread.model))
                summary += f" That goes back to the agent ({rounds + 1} of {most})."
                self._context.hand_back(thread, prompt, summary)
            elif results:
                record.add_events(thread, [self._context.notice(summary)])
        if goes_back:
            raise HandedBack

    def _note_verdict(self, locked: Thread, commit: Commit) -> None:
        verdict = Verdict.PASSED if commit.passed else Verdict.NONE
        if any(each.outcome == "not_started" for each in commit.results):
            verdict = Verdict.UNTESTED
        if any(each.failed for each in commit.results):
            verdict = Verdict.FAILED
        for thread in (locked, self._thread):
            thread.verdict, thread.checked_tree = verdict, commit.checkpoint_tree
        locked.save(update_fields=["verdict", "checked_tree"])

    @contextmanager
    def _fresh_sandbox(self, saved: Checkpoint | None) -> Iterator[Sandbox]:
        context, thread = self._context, self._thread
        setup = EnvironmentSetup(context, self._environment, get_backend(), self._source)
        snapshot = setup.snapshot()
        context.show_progress("Starting a fresh sandbox for the checks")
        with (
            setup.sandboxes.scratch_name() as name,
            closing(setup.agent_sandbox(name, snapshot)) as sandbox,
        ):
            self._source.check_out(sandbox, thread.branch, thread.base_commit, saved, context.stop)
            if snapshot:
                unpack(sandbox, context.stop)
            hosts = context.journal.rules().hosts + self._environment.settings.hosts_for_agent()
            sandbox.set_rights(Rights(hosts=frozenset(hosts)))
            setup.run_due_scripts(sandbox, name, [])
            yield sandbox


def _conditions(environment: Effective, hosts: Sequence[str], toolchains: list[str]) -> str:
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


def _ran_and_got_worse(result: CheckResult) -> bool:
    """Says whether, of a suite that starts only in part, that part has a new failure."""
    return any_passed(result.tail) and has_new_failures(result.tail, result.base_tail)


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
    return " ".join(sentences) or f"Treadle's checks pass on {commit.sha[:10]}."
