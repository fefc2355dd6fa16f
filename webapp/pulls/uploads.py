"""Decides which pictures and files go on a pull request, and remembers those that have."""

from collections.abc import Iterator
from typing import NamedTuple

from django.db import models

from agent_worker.events import SCRIPTS, AgentMessage, Approval, Attachment, CallStarted, Edited
from webapp.pulls.models import Commit, Publication
from webapp.threads.models import Thread
from webapp.threads.record import newest_first


class Upload(models.Model):
    """A stored file that has been published. Without an address, it is a link to Treadle."""

    thread = models.ForeignKey(Thread, models.CASCADE, related_name="+")
    publication = models.ForeignKey(Publication, models.CASCADE, related_name="uploads")
    file = models.CharField(max_length=64)
    sealed_name = models.BinaryField()
    """Its name on the forge."""
    tried = models.BooleanField(default=False)
    """An upload has begun, so the forge may have the file even if no answer came."""
    done = models.BooleanField(default=False)
    sealed_url = models.BinaryField(default=b"")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["publication", "file"], name="one_upload")]


class Handover(NamedTuple):
    attachments: list[Attachment]
    is_latest: bool
    """Nobody has worked on the task since."""


def has_zdr(thread: Thread) -> bool:
    """Asks the database, since zero data retention can be turned on during a turn."""
    return Thread.objects.filter(pk=thread.pk, zdr=True).exists()


def handovers(thread: Thread) -> Iterator[Handover]:
    """Yields the attachments of each answer that has any, newest first.

    A message that leads on to a call is no answer, and what it shows is work in progress.
    """
    is_latest, leads_on = True, False
    for event in newest_first(thread):
        if isinstance(event, AgentMessage):
            stored = [each for each in event.attachments if each.id]
            if stored and not leads_on:
                yield Handover(stored, is_latest)
            is_latest = False
        else:
            is_call = isinstance(event, CallStarted) and event.tool not in SCRIPTS
            leads_on = is_call or isinstance(event, Approval)
            is_latest &= not (is_call or isinstance(event, Edited))


def published_handover(publication: Publication) -> Handover | None:
    """Returns the newest one that has been published, which a later one need not have been."""
    if not (files := set(publication.uploads.values_list("file", flat=True))):
        return None
    found = handovers(publication.thread)
    return next((h for h in found if {each.id for each in h.attachments} <= files), None)


def files_for(commit: Commit, handover: Handover | None) -> dict[str, str]:
    """Returns the name of each stored file that a pull request is to show, by its id."""
    files = (
        {image: name for name, image in commit.screenshots.files()} if commit.screenshots else {}
    )
    return files | {each.id: each.name for each in (handover.attachments if handover else ())}
