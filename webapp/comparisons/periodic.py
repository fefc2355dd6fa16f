from django.db.models import QuerySet

from webapp.comparisons.advancing import advance
from webapp.comparisons.models import Comparison
from webapp.lib.db.prepared import prepared, rows_where
from webapp.lib.periodic import every
from webapp.threads.models import ACTIVE, Race


@every(0.5, can_wait=True)
def compare_attempts() -> None:
    """Moves each comparison on, and stops cross-runs that a pick, stop or retry has outdated."""
    for race in {*rows_where(Race, comparing=True), *(each.race for each in _at_work())}:
        advance(race)


@prepared
def _at_work() -> QuerySet[Comparison]:
    return Comparison.objects.filter(runner__status__in=ACTIVE).select_related("race")
