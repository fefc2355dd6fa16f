"""Asks for a task's messages to be written again whenever what they may show has changed."""

from typing import Any

from django.db.models import Q
from django.db.models.signals import post_save
from django.dispatch import receiver

from webapp.lib.db.prepared import any_where
from webapp.repos.models import Repository
from webapp.slack.models import StatusMessage, task_ids
from webapp.threads import signals
from webapp.threads.models import Race, Thread


@receiver([signals.status_changed, signals.outcome_changed, signals.picked])
@receiver([signals.erased, signals.zdr_turned_on])
def follow_thread(thread: Thread, **_: Any) -> None:
    if any_where(StatusMessage, task_id=thread.task_id):
        StatusMessage.objects.filter(task_id=thread.task_id, superseded=False).update(again=True)


@receiver(signals.race_changed)
def follow_race(race: Race, **_: Any) -> None:
    StatusMessage.objects.filter(task_id=race.pk, superseded=False).update(again=True)


@receiver(post_save, sender=Repository)
def follow_limit(instance: Repository, update_fields: frozenset[str] | None, **_: Any) -> None:
    if instance.limited and (update_fields is None or "limited" in update_fields):
        threads = Thread.objects.filter(Q(repository=instance) | Q(references__repository=instance))
        StatusMessage.objects.filter(task_id__in=task_ids(threads)).update(again=True)
