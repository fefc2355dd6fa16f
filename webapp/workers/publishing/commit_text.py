"""Writes the message of a commit that Treadle publishes."""

import textwrap

from agent_worker.events import UserMessage
from webapp.pulls.models import Publication, Trigger
from webapp.pulls.wording import commit_message
from webapp.threads import record
from webapp.threads.models import Thread
from webapp.workers.turn.context import TurnContext

SUBJECT_CHARACTERS = 72


def requests_in(thread: Thread) -> list[str]:
    events = (event for _, event in record.read_events(thread, 0))
    return [event.text for event in events if isinstance(event, UserMessage)]


def message_for(context: TurnContext, publication: Publication, parents: list[str]) -> str:
    thread = context.thread
    subject = thread.subject
    if parents[1:] and publication.inherited and not publication.pushed_at:
        subject = f"{subject}, and merge {publication.base_branch}"
    elif parents[1:]:
        subject = f"Merge {publication.base_branch} into {publication.branch}"
    elif thread.commits.exclude(pushed_at=None).exists():
        request = requests_in(thread)[-1].partition("\n")[0]
        subject = "Add the edits made in the workspace" if thread.was_edited else request
    subject = textwrap.shorten(subject, SUBJECT_CHARACTERS, placeholder="…")
    return commit_message(
        subject if subject != "…" else thread.subject, thread, *_requester(context)
    )


def _requester(context: TurnContext) -> tuple[str, str]:
    """Returns the requester's name and email, preferring the public address on the forge."""
    thread = context.thread
    turn = thread.turns.requests().last() or context.lease.turn
    user, connection = turn.started_by, thread.repository.connection_id
    if user.is_bot and (asked := Trigger.objects.filter(thread=thread).order_by("pk").last()):
        return asked.login, asked.email
    identity = user.identities.filter(connection=connection or 0).first()
    return user.display_name, identity.email if identity else user.email
