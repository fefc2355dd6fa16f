"""Handles webhooks and polls. Both only name an issue to read, so they give the same results."""

import uuid
from collections.abc import Mapping
from datetime import datetime, timedelta

from django.db.models import F
from django.utils import timezone

from webapp.forges.models import Connection
from webapp.forges.protocol import BadHook, Hook, NotFound, Ref
from webapp.pulls.jobs import resume
from webapp.pulls.models import Delivery, Publication, Workflow
from webapp.pulls.triggers import RequestScanner
from webapp.repos.actions.picking import hooked_repository
from webapp.repos.models import Repository

POLL = "poll"
# How far a forge's clock may lag, and how late a webhook may come. Polls catch later ones.
OVERLAP = timedelta(minutes=2)
POLL_BESIDE_HOOKS_SECONDS = 600
KEEP = timedelta(days=30)


def receive(connection: Connection, headers: Mapping[str, str], body: bytes) -> None:
    """Verifies and stores a webhook delivery, or raises BadHook.

    All refused deliveries share one row, so that strangers cannot fill the table.
    """
    now = timezone.now()
    try:
        hook = connection.forge().read_hook(headers, body)
    except BadHook as error:
        refused = {"event": "unverified", "outcome": f"Refused. {error}"[:200], "received_at": now}
        Delivery.objects.update_or_create(connection=connection, key="refused", defaults=refused)
        raise
    repository = hooked_repository(connection, hook)
    fields = {"repository": repository, "event": hook.event[:100], "since": now - OVERLAP}
    stored, new = Delivery.objects.get_or_create(
        connection=connection,
        key=f"hook {hook.id}"[:100],
        defaults=fields | _next_step(repository, hook),
    )
    if not new:
        Delivery.objects.filter(pk=stored.pk).update(repeats=F("repeats") + 1)
    Workflow.objects.filter(repository=repository, hooks_arrive=False).update(hooks_arrive=True)


def _next_step(repository: Repository | None, hook: Hook) -> dict[str, object]:
    """Returns the delivery's fields: the issue to read, or an outcome if there is none."""
    now = timezone.now()
    if repository is None:
        return {"outcome": "Not about an attached repository."}
    if hook.ref:
        return {**hook.ref._asdict(), "due_at": now}
    open_pulls = Publication.objects.filter(thread__repository=repository, state="open")
    found = hook.commit and open_pulls.filter(ci_commit=hook.commit).update(due_at=now)
    return {"outcome": "The CI status was looked up." if found else "Nothing for Treadle."}


def poll(workflow: Workflow) -> float:
    repository, began = workflow.repository, timezone.now()
    assert repository.connection
    since = (
        max(filter(None, [workflow.polled_at, repository.connected_at]), default=began) - OVERLAP
    )
    for ref in repository.forge().changed_since(repository.name, since):
        waiting = Delivery.objects.filter(repository=repository, since__lte=since, **ref._asdict())
        if not waiting.filter(due_at__isnull=False, attempts__gt=1).exists():
            look_at(repository, ref, since, POLL)
    Workflow.objects.filter(pk=workflow.pk).update(polled_at=began)
    if workflow.problem:
        resume(Repository.objects.filter(pk=repository.pk))
    return max(workflow.poll_seconds, POLL_BESIDE_HOOKS_SECONDS if workflow.hooks_arrive else 0)


def look_at(repository: Repository, ref: Ref, since: datetime, event: str) -> None:
    assert repository.connection
    Delivery.objects.create(
        connection=repository.connection,
        repository=repository,
        key=uuid.uuid4().hex,
        event=event,
        **ref._asdict(),
        since=since,
        due_at=timezone.now(),
    )


def process(delivery: Delivery) -> None:
    try:
        RequestScanner(delivery).take_requests()
        outcome = "Nothing new for Treadle."
    except NotFound:
        outcome = "The forge no longer has it."
    own = Delivery.objects.filter(pk=delivery.pk)
    if not delivery.triggers.exists():
        own.delete() if delivery.event == POLL else own.update(outcome=outcome)
    elif delivery.event == POLL:  # No webhook reported this.
        workflow = Workflow.objects.filter(repository=delivery.repository, hooks_arrive=True)
        workflow.update(hooks_arrive=False, due_at=timezone.now())
