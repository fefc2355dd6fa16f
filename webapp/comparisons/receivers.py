from typing import Any

from django.dispatch import receiver

from webapp.comparisons import reasons
from webapp.comparisons.models import Comparison, current_comparison
from webapp.comparisons.ranking import Standing, rank, recommended
from webapp.pulls.comments import Ranking
from webapp.threads import record, signals
from webapp.threads.actions.erasing import erase
from webapp.threads.models import Cause, Race, Thread


@receiver(signals.attempts_ended)
def ask_for_comparison(race: Race, **_: Any) -> None:
    """Leaves the work to the periodic job, which can lock all the attempts."""
    race.comparing = True


@receiver(signals.ranking_asked)
def describe_ranking(race: Race, **_: Any) -> Ranking:
    comparison = current_comparison(race)
    if comparison is None or not (results := comparison.results).evidence:
        return Ranking()
    ranked = rank(results.evidence, results.runs)
    if race.picked and ranked[0].score.standing == Standing.UNCHANGED:
        return Ranking(paragraphs=(reasons.ONLY_ANSWERS,))
    places = (
        f"{place}. Attempt {each.score.number}: {reasons.findings(each.evidence, results.runs)}"
        for place, each in enumerate(ranked, 1)
    )
    notes = [*results.problems, *reasons.limits(results.evidence, results.runs)]
    paragraphs = (reasons.headline(ranked), "\n".join(places), " ".join(notes))
    return Ranking(recommended(ranked) is None, paragraphs)


@receiver(signals.erased)
def erase_comparison(thread: Thread, **_: Any) -> None:
    """Erases the results and the runner, whose transcript quotes every attempt."""
    if thread.attempt and (found := Comparison.objects.filter(race=thread.race_id).first()):
        if found.runner and found.runner.wrapped_key:  # A restore itself erases one with no key.
            erase(record.lock(found.runner), None, Cause.CLOSED)
        found.delete()


@receiver(signals.zdr_turned_on)
def extend_zdr(thread: Thread, **_: Any) -> None:
    if thread.attempt:
        runners = Thread.objects.filter(comparison__thread=thread, zdr=False, erased_at=None)
        if found := runners.first():
            runner = record.lock(found)
            runner.zdr = True
            runner.save(update_fields=["zdr"])
            signals.zdr_turned_on.send(Thread, thread=runner)
