"""Keeps review and the search index in step with threads."""

from typing import Any

from django.db.models.signals import post_save
from django.dispatch import receiver

from webapp.lib.db.writes import insert
from webapp.oversight.models import Review
from webapp.threads import signals
from webapp.threads.models import Thread


@receiver(signals.status_changed)
def mark_due(thread: Thread, **_: Any) -> None:
    insert(Review(thread_id=thread.pk, team_id=thread.team_id), or_update=["due"])


@receiver(post_save, sender=Thread)
def mark_due_between_turns(instance: Thread, update_fields: Any, **_: Any) -> None:
    """Marks an idle thread for scanning. An active one stays due, so its steps write nothing."""
    if not instance.active and "last_event" in (update_fields or ()):
        mark_due(instance)


@receiver(signals.zdr_turned_on)
def leave_index(thread: Thread, **_: Any) -> None:
    from webapp.oversight import scanning  # Its patterns are slow to compile.

    scanning.unindex(thread)


@receiver(signals.erased)
def delete_content(thread: Thread, **_: Any) -> None:
    from webapp.oversight import scanning

    scanning.flag_the_rest(thread)
    scanning.unindex(thread)
    thread.raised_flags.all().delete()
    thread.notes.all().delete()
