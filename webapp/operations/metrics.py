"""Computes Prometheus metrics from the database, so any process can report for all."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Avg, Count, Sum
from django.utils import timezone
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from webapp.operations import figures
from webapp.operations.models import live_workers
from webapp.pulls.models import Delivery
from webapp.threads.models import Job, Status, Step, Thread, Turn

RECENT = timedelta(minutes=5)
_OUTCOMES = (Status.COMPLETED, Status.FAILED, Status.CANCELLED)


class _FromDatabase(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _queue()
        yield from _workers()
        yield from _turns()
        yield from _usage()


def render() -> bytes:
    registry = CollectorRegistry()
    registry.register(_FromDatabase())
    return generate_latest(registry)


def _queue() -> Iterator[Metric]:
    tasks = GaugeMetricFamily("treadle_tasks", "Tasks with a turn under way.", labels=["status"])
    for status, count in figures.tasks_by_status().items():
        tasks.add_metric([status], count)
    yield tasks
    now, backup = timezone.now(), figures.last_backup()
    waited = (now - (figures.queued_since() or now)).total_seconds()
    yield _gauge("queue_oldest_seconds", "The age of the oldest queued turn.", waited)
    due = Delivery.objects.filter(due_at__lte=now).count()
    yield _gauge("deliveries_due", "Webhooks and polls that are waiting to be processed.", due)
    made = backup.timestamp() if backup else 0
    yield _gauge("last_backup_timestamp_seconds", "When the last backup was made, or 0.", made)


def _workers() -> Iterator[Metric]:
    workers = list(live_workers())
    able = [each for each in workers if not each.failure]
    yield _gauge("workers", "Worker processes that are reporting.", len(workers))
    yield _gauge(
        "workers_without_sandbox", "Workers that cannot start a sandbox.", len(workers) - len(able)
    )
    yield _gauge("worker_slots", "Turns that can run at once.", sum(each.slots for each in able))
    free = GaugeMetricFamily(
        "treadle_disk_free_bytes", "Free space in a worker's data directory.", labels=["host"]
    )
    for host, size in {each.host: each.free_bytes for each in workers}.items():
        free.add_metric([host], size)
    yield free


def _turns() -> Iterator[Metric]:
    ended = CounterMetricFamily("treadle_turns", "Turns that have ended.", labels=["outcome"])
    rows = list(
        Turn.objects.exclude(job=Job.EDIT)
        .values_list("outcome")
        .annotate(Count("pk"), Sum("crashes"))
    )
    counts = {outcome: count for outcome, count, _ in rows}
    for outcome in _OUTCOMES:
        ended.add_metric([outcome.value], counts.get(outcome, 0))
    yield ended
    lost = sum(crashes for _, _, crashes in rows)
    yield CounterMetricFamily("treadle_turn_crashes", "Times that a turn lost its worker.", lost)


def _usage() -> Iterator[Metric]:
    kinds = ("input", "cached", "cache_write", "output")
    sums = {kind: Sum(f"{kind}_tokens", default=0) for kind in kinds}
    totals = Thread.objects.aggregate(**sums, dollars=Sum("cost", default=0))
    tokens = CounterMetricFamily(
        "treadle_tokens", "Tokens used. Input includes cached and cache_write.", labels=["kind"]
    )
    for kind in kinds:
        tokens.add_metric([kind], totals[kind])
    yield tokens
    yield CounterMetricFamily(
        "treadle_cost_dollars", "Cost at the models' prices.", totals["dollars"]
    )
    steps = Step.objects.filter(created_at__gt=timezone.now() - RECENT)
    recent = steps.aggregate(count=Count("pk"), mean=Avg("seconds", default=0))
    yield _gauge("recent_requests", "Model requests answered in 5 minutes.", recent["count"])
    yield _gauge("recent_request_seconds", "The mean duration of those requests.", recent["mean"])


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"treadle_{name}", meaning, value)
