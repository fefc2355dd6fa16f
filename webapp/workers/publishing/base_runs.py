"""Runs checks on the base commit, and keeps the results for the other tasks on it."""

import json
from collections.abc import Sequence

from django.utils import timezone
from django.utils.crypto import salted_hmac

from agent_worker.environment.check_output import BASE_REMARK, BASE_RERUN_REMARK
from agent_worker.environment.checks import Check
from agent_worker.proof.runs import Run
from agent_worker.reports.results import Report
from webapp.pulls.models import BASE_RUNS_KEPT, RUNS, BaseRun
from webapp.workers.publishing.runner import CheckRunner
from webapp.workers.turn.context import TurnContext


class BaseRuns:
    """`conditions` is a hash of all in the environment that can change a result."""

    def __init__(self, context: TurnContext, runner: CheckRunner, conditions: str) -> None:
        self._context, self._thread = context, context.thread
        self._runner, self._conditions = runner, conditions

    def results(
        self, checks: Sequence[Check], wanted: Sequence[int], *, in_order: bool
    ) -> dict[int, list[Run]]:
        """Returns the runs of the checks at the `wanted` places: two where tests failed, else one.

        With `in_order`, a check runs after all that come before it, as it may need what they build.
        """
        if not self._thread.base_commit:
            return {place: [Run(outcome="ok", report=Report())] for place in wanted}

        def key(place: int) -> str:
            return self._key(checks[: place + 1] if in_order else [checks[place]])

        def run(places: list[int], remark: str) -> dict[int, Run]:
            due = range(max(places) + 1) if in_order else places
            ran = self._runner.on_base([checks[place] for place in due], remark)
            return dict(zip(due, ran, strict=True))

        known = {place: runs for place in wanted if (runs := self._find(key(place)))}
        if not (missing := [place for place in wanted if place not in known]):
            return known
        first = run(missing, BASE_REMARK)
        is_sound = not self._runner.script_failed
        red = [p for p in missing if first[p].has_failed_tests and first[p].outcome != "timed_out"]
        second = run(red, BASE_RERUN_REMARK) if red else {}
        for place in missing:
            runs = known[place] = [first[place], *([second[place]] if place in red else [])]
            self._keep(key(place), runs, is_sound=is_sound and not self._runner.script_failed)
        return known

    def _key(self, checks: Sequence[Check]) -> str:
        thread = self._thread
        parts = [thread.repository_id, thread.base_commit, self._conditions, checks]
        # A fork's pull request runs without the secrets.
        parts += [self._runner.setup_name, thread.is_on_a_fork]
        return salted_hmac("base", json.dumps(parts, default=str), algorithm="sha256").hexdigest()

    def _find(self, key: str) -> list[Run]:
        turn = self._context.lease.turn
        since = turn.created_at if turn.doubts_results else timezone.now() - BASE_RUNS_KEPT
        rows = BaseRun.objects.filter(key=key, created_at__gt=since)
        rows = rows.exclude(sealed_runs=b"")  # A backup has emptied those of a task with ZDR.
        usable = rows.filter(is_shared=True) | rows.filter(thread=self._thread)
        row = usable.select_related("thread").order_by("pk").last()
        return RUNS.validate_json(row.thread.key.open(row.sealed_runs)) if row else []

    def _keep(self, key: str, runs: list[Run], *, is_sound: bool) -> None:
        is_shared = is_sound and not self._thread.is_on_a_fork and all(map(_is_telling, runs))
        sealed = self._thread.key.seal(RUNS.dump_json(runs))
        with self._context.lease.writing():
            if self._context.lease.turn.doubts_results:
                BaseRun.objects.filter(key=key).delete()
            BaseRun.objects.create(
                thread=self._thread, key=key, is_shared=is_shared, sealed_runs=sealed
            )


def _is_telling(run: Run) -> bool:
    """Says whether a run is a fact about the commit, as far as can be told, and no mishap."""
    if run.outcome == "ok":
        return True
    return run.is_complete and run.has_failed_tests and not run.outage
