from webapp.comparisons.course import advance
from webapp.comparisons.models import Comparison
from webapp.lib.periodic import every
from webapp.threads.models import ACTIVE, Race


@every(0.5)
def compare_attempts() -> None:
    """Moves each comparison on, and stops cross-runs that a pick, stop or retry has outdated."""
    at_work = Comparison.objects.filter(runner__status__in=ACTIVE).select_related("race")
    for race in {*Race.objects.filter(comparing=True), *(each.race for each in at_work)}:
        advance(race)
