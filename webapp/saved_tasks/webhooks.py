"""Starts a saved task for a message to its webhook. The message is stored only in the tasks."""

import json
from collections.abc import Mapping
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.lib.nesting import load_json
from agent_worker.lib.text import clean_text
from webapp.lib.rate_limit import TooFast
from webapp.saved_tasks import pausing, starting
from webapp.saved_tasks.models import Run, SavedTask, Scheme, locked
from webapp.saved_tasks.signatures import authenticate

MESSAGES_AN_HOUR = 20
BEARER_REPEATS = timedelta(hours=1)
"""Whoever can repeat an unsigned message knows the secret, so only a sender's retries matter."""


class Paused(TreadleError):
    pass


def receive(seen: SavedTask, headers: Mapping[str, str], body: bytes) -> list[Run] | None:
    """Returns the message's runs, or None if it has been taken before.

    Raises NotAuthentic, Paused or TooFast. A message that is turned away can be sent again.
    """
    digest = authenticate(seen.webhook_scheme, seen.webhook_secret, headers, body)
    try:
        return _take(seen, digest, _readable(body).replace(seen.webhook_secret, "[webhook secret]"))
    except (Paused, TooFast) as error:
        refusal = f"A message was turned away on {timezone.now():%Y-%m-%d at %H:%M} UTC. {error}"
        SavedTask.objects.filter(pk=seen.pk).update(webhook_refusal=refusal)
        raise


def _take(seen: SavedTask, digest: str, message: str) -> list[Run] | None:
    if seen.webhook_scheme == Scheme.BEARER:
        seen.receipts.filter(
            digest=digest, received_at__lt=timezone.now() - BEARER_REPEATS
        ).delete()
    if seen.receipts.filter(digest=digest).exists():
        return None
    pausing.count_failures(seen.runs.all())
    if pausing.pause_if_owner_is_out(seen):
        raise Paused("The saved task is paused.")
    _require_room(seen)  # Before any forge is asked.
    repositories = seen.repositories.order_by("name")
    plans = starting.prepare(seen, seen.owner, repositories, Run.Cause.WEBHOOK)
    with transaction.atomic():
        saved = locked(seen)
        if saved.receipts.filter(digest=digest).exists():
            return None
        if _settings_of(saved) != _settings_of(seen):
            raise TooFast("The saved task was being changed.")
        _require_room(saved)
        runs = starting.start(saved, plans, message)
        # A message that started nothing but failures may be retried, until they pause the task.
        if not all(run.state == Run.State.FAILED for run in runs):
            saved.receipts.create(digest=digest)
        saved.webhook_refusal = ""
        saved.save(update_fields=["webhook_refusal"])
    return runs


def _settings_of(saved: SavedTask) -> tuple[object, ...]:
    return saved.version, saved.owner_id, saved.webhook_scheme, saved.webhook_secret


def _require_room(saved: SavedTask) -> None:
    if saved.paused:
        raise Paused("The saved task is paused.")
    now, hour = timezone.now(), timedelta(hours=1)
    if (
        saved.receipts.filter(received_at__range=(now - hour, now + hour)).count()
        >= MESSAGES_AN_HOUR
    ):
        raise TooFast(f"A webhook takes {MESSAGES_AN_HOUR} messages an hour.")
    unfinished = starting.unfinished(saved.runs.filter(cause=Run.Cause.WEBHOOK))
    counts = [unfinished.filter(repository=each).count() for each in saved.repositories.all()]
    if min(counts, default=0) >= starting.MAX_UNFINISHED:
        raise TooFast(starting.TOO_MANY)


def _readable(body: bytes) -> str:
    """Lays JSON out in lines, and undoes the escapes that would hide a secret from masking."""
    try:
        text = json.dumps(load_json(body), indent=1, ensure_ascii=False)
    except ValueError:
        text = body.decode(errors="replace")
    return clean_text(text).strip() or "(empty)"
