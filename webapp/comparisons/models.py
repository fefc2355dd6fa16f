from django.db import models
from pydantic import BaseModel

from webapp.comparisons.evidence import CrossRun, Evidence
from webapp.threads.models import Race, Thread, Turn


class Results(BaseModel):
    runs: list[CrossRun] = []
    """The cross-runs that are done. A worker that takes over goes on after them."""
    planned: int = 0
    evidence: list[Evidence] = []
    """Set when the comparison ends, so that later work on the picked attempt leaves it alone."""
    problems: list[str] = []
    """What went wrong, in Treadle's own words."""


class Comparison(models.Model):
    """The latest comparison of a task's attempts. Only `advancing` and its runner write to it."""

    race = models.OneToOneField(Race, models.CASCADE, related_name="+")
    thread = models.ForeignKey(Thread, models.CASCADE, related_name="+")
    """The first attempt, under whose key the results are sealed."""
    runner = models.OneToOneField(Thread, models.CASCADE, null=True, related_name="comparison")
    """An unlisted thread for the cross-runs, so that they are no part of any attempt's record."""
    last_turn = models.BigIntegerField(default=0)
    """The id of the attempts' latest turn when it began. A later turn outdates it."""
    may_pick = models.BooleanField(default=True)
    """False once a person has asked for it. The pick is then theirs."""
    sealed_results = models.BinaryField(default=b"")

    @property
    def results(self) -> Results:
        return Results.model_validate_json(self.thread.key.text(self.sealed_results) or "{}")

    def store(self, results: Results) -> None:
        self.sealed_results = self.thread.key.seal(results.model_dump_json())
        self.save(update_fields=["sealed_results"])


def last_turn_of(race: Race) -> int:
    """Returns the id of the latest turn that any attempt began before the pick."""
    turns = Turn.objects.filter(thread__race=race)
    if race.picked_at:
        turns = turns.filter(created_at__lt=race.picked_at)
    return turns.aggregate(last=models.Max("pk"))["last"] or 0


def current_comparison(race: Race) -> Comparison | None:
    """Returns the race's comparison, unless an attempt has gone on since it began."""
    found = Comparison.objects.filter(race=race, last_turn=last_turn_of(race))
    return found.select_related("thread", "runner").first()
