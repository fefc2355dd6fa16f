"""Writes a task's message from its current state, and decides how much of it may be shown."""

import hashlib
import json
from uuid import uuid5

from django.conf import settings

from agent_worker.events import Approval
from webapp.notifications.task_messages import has_zdr
from webapp.pulls.models import publication_of
from webapp.pulls.upload_wording import linked_answer
from webapp.slack import blocks
from webapp.slack.client import Json, Refused, Slack
from webapp.slack.models import StatusMessage
from webapp.threads.models import Question, Thread, visible_threads
from webapp.threads.results import evidence, outcome
from webapp.threads.templatetags.text import visible

HIDDEN = blocks.note("Treadle", "Treadle shows nothing of this task here.")
SUPERSEDED = blocks.note("Treadle", "A later message tells how this task stands.")


def write(slack: Slack, row: StatusMessage) -> None:
    own = StatusMessage.objects.filter(pk=row.pk)
    if not row.channel:
        row.channel = slack.direct_channel(row.person)
        own.update(channel=row.channel)
    content = _content(slack, row)
    if (written := digest(content)) == row.written:
        return
    own.update(written="")  # Slack may take the change and lose the answer.
    is_new = False
    if not row.ts:
        row.ts, is_new = slack.post_once(row.pk, row.channel, content, row.thread_ts)
        own.update(ts=row.ts, thread_ts=row.thread_ts or row.ts)
    if not is_new:
        _update(slack, row, content)
    own.update(written=written)


def digest(content: Json) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def fingerprint_of(question: Question) -> str:
    """Identifies one asking of a question. Unlike its key, it cannot recur after a restore."""
    return hashlib.sha256(question.sealed_body).hexdigest()[:32]


def _update(slack: Slack, row: StatusMessage, content: Json) -> None:
    try:
        slack.call("chat.update", channel=row.channel, ts=row.ts, **content)
    except Refused as error:
        if error.code == "message_not_found":  # Someone has deleted it, so it stays deleted.
            return
        if content is not HIDDEN:
            raise
        slack.call("chat.delete", channel=row.channel, ts=row.ts)


def _content(slack: Slack, row: StatusMessage) -> Json:
    if row.superseded:
        return SUPERSEDED
    if row.direct:
        user, thread = row.connection.user_of(row.person), _task(row)
        if thread.erased_at or not (user and visible_threads(user).filter(pk=thread.pk).exists()):
            return HIDDEN
        return _only_a_link(thread) if has_zdr(thread) else _in_full(thread)
    may_show = _suits_a_channel(_task(row)) and not slack.is_shared(row.channel)
    thread = _task(row)  # Again, since Slack's answer can take a while.
    if may_show and _suits_a_channel(thread):
        return _in_full(thread)
    if not thread.erased_at and (thread.under_way or not row.ts):
        fields = {"task_id": row.task_id, "person": row.person, "direct": True}
        row.connection.status_messages.get_or_create(pk=uuid5(row.pk, "direct"), defaults=fields)
    return HIDDEN


def _task(row: StatusMessage) -> Thread:
    """Returns the thread that stands for the task."""
    found = Thread.objects.filter(race=row.task_id, listed=True).first()
    return found or Thread.objects.get(pk=row.task_id)


def _suits_a_channel(thread: Thread) -> bool:
    return not (thread.erased_at or thread.is_limited or has_zdr(thread))


def _only_a_link(thread: Thread) -> Json:
    label = str(thread.task_outcome.label)
    return blocks.message(label, blocks.heading(label), blocks.actions(_link_to(thread)))


def _link_to(thread: Thread) -> Json | None:
    return blocks.link_button("Open the task", settings.SITE_URL + thread.task_url)


def _in_full(thread: Thread) -> Json:
    label, publication = str(thread.task_outcome.label), publication_of(thread)
    parts: list[Json | None] = [
        blocks.heading(label, f"{thread.title} · {thread.repository.name}"),
    ]
    attempts = thread.open_race.attempts.all() if thread.open_race else [thread]
    asked = Question.objects.filter(thread__in=attempts, answered=False)
    if question := asked.order_by("pk").first():
        parts += _about_question(question)
    elif not (thread.under_way or thread.open_race):
        parts += _result(thread)
    kind = "Merge request" if publication.sign == "!" else "Pull request"
    pull = blocks.link_button(kind, publication.url)
    return blocks.message(label, *parts, blocks.actions(_link_to(thread), pull))


def _result(thread: Thread) -> list[Json | None]:
    """Returns what Treadle has found, and then what the model says."""
    facts = [outcome.error_of(thread) or publication_of(thread).reason, *thread.left_out_notes]
    if seen := evidence.current(thread):
        facts.append(str(seen))
    parts = [blocks.paragraph("\n".join(filter(None, facts)))]
    if answer := linked_answer(thread):
        parts += [blocks.heading("The agent's answer"), blocks.markdown(answer)]
    return parts


def _about_question(question: Question) -> list[Json | None]:
    thread = question.thread
    asked = Approval.model_validate_json(thread.key.open(question.sealed_body))
    value = f"{thread.pk} {fingerprint_of(question)}"
    if asked.pause:
        go_on = blocks.button("Continue", "once", value, "primary")
        stop = blocks.button("Stop the turn", "denied", value)
        return [blocks.paragraph(asked.title), blocks.actions(go_on, stop)]
    call, effects = visible(asked.patch or asked.title), "\n".join(_effects(asked))
    deny = blocks.button("Deny", "denied", value, "danger")
    if max(len(call), len(effects)) > blocks.MAX_CHARACTERS:
        too_long = "The request is too long to show here. Open the task to read and allow it."
        return [blocks.paragraph(too_long), blocks.actions(deny)]
    return [
        blocks.heading(f"Attempt {thread.attempt}") if thread.unpicked else None,
        blocks.code(call),
        blocks.paragraph(effects),
        blocks.paragraph(asked.reason and f"The agent's reason: {asked.reason}"),
        blocks.actions(
            blocks.button("Allow once", "once", value, "primary"),
            blocks.button("Allow for this task", "thread", value),
            deny,
        ),
    ]


def _effects(asked: Approval) -> list[str]:
    effects = []
    if asked.write:
        effects.append("It can write to the workspace.")
    if asked.hosts:
        effects.append(f"It can reach {visible(', '.join(asked.hosts))}.")
    if asked.trust.startswith("terminal:"):
        effects.append("The agent can then type into this program without asking.")
    return effects
