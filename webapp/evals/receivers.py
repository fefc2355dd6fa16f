"""What an eval does when something happens to one of its threads."""

from django.db import transaction
from django.dispatch import receiver

from webapp.evals.models import Candidate
from webapp.threads import signals
from webapp.threads.models import Thread


@receiver(signals.status_changed)
def _go_on(thread: Thread, **_: object) -> None:
    if thread.is_isolated and not thread.under_way:
        from webapp.evals.scheduling import advance_team

        transaction.on_commit(lambda: advance_team(thread.team_id), robust=True)


@receiver(signals.erased)
def _forget_cases(thread: Thread, **_: object) -> None:
    if thread.is_isolated:
        Candidate.objects.filter(thread=thread).update(sealed_subject=b"", sealed_task=b"")
