"""Acts on a person's message or click, through the same actions as the pages.

An event is marked as done in the transaction that acts on it, so it acts once. Whatever its author
has to be told goes into a direct message, because a refusal can name what a channel may not see.
"""

import re
from contextlib import suppress
from functools import cache
from typing import cast
from uuid import UUID, uuid5

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from agent_worker.errors import TreadleError
from agent_worker.events import Decision
from agent_worker.rules import Rules
from webapp.accounts import page_team
from webapp.accounts.access import require
from webapp.accounts.models import Role, User
from webapp.notifications.outbox import NotYet, TryAgain, Undeliverable
from webapp.pulls.actions.start import model_for, start_from_prompt
from webapp.slack import blocks, inbox, markup, status
from webapp.slack.actions import LONGEST_WAIT
from webapp.slack.choosing import choices_for, choose
from webapp.slack.client import Json, Refused, Slack, name_of
from webapp.slack.models import Event
from webapp.threads import actions
from webapp.threads.actions.steer import ANSWERED
from webapp.threads.models import Erased, Outcome, Thread, find_thread

State = Event.State

CHOOSE = "choose"
MAX_NAMES = 20
_NO_REQUEST = re.compile(
    r"(?i)\W*(?:(help|link|hi|hello|hey|thanks|thank you|yes|no|ok|okay|stop|cancel)\W*)?"
)
HELP = (
    "Say what you would like done, such as “fix the flaky login test”, and Treadle starts a task. "
    "Begin with “in NAME:” to name the repository. Replies in the task's thread steer it, and "
    "“stop” stops it."
)
LINK_FIRST = "Link your Slack account to Treadle first."
WHICH = "Which repository is your request about?"
USE_BUTTONS = "A reply allows nothing. The task is still waiting, so choose Allow once."
NO_FILES = "Treadle passed on your words, but not what was attached. Add that on the task's page."


def handle(slack: Slack, event: Event) -> None:
    if event.kind == Event.Kind.SCAN:
        inbox.scan(slack, event)
        Event.objects.filter(pk=event.pk).delete()
        return
    if event.kind == Event.Kind.SHARING:
        inbox.check_sharing(slack, event.connection)
        return
    if event.state == State.NEW:
        _act(slack, event)
        event.refresh_from_db(fields=["state", "answer"])
    if event.answer:
        _tell(slack, event)


def _act(slack: Slack, event: Event) -> None:
    if event.created_at < event.connection.since:  # It comes from a backup.
        _finish(event)
        return
    try:
        (_take_click if event.kind == Event.Kind.CLICK else _take_message)(slack, event)
    except (TryAgain, Undeliverable):
        raise
    except (PermissionDenied, Erased) as error:
        _finish(event, "" if _is_told_already(event) else str(error))
    except TreadleError as error:
        _finish(event, str(error))


def _finish(event: Event, answer: str = "", state: State = State.DONE) -> None:
    if not Event.objects.filter(pk=event.pk, state=State.NEW).update(state=state, answer=answer):
        raise NotYet  # Another worker has taken it over. This undoes the transaction.


def _is_told_already(event: Event) -> bool:
    """Says whether to spare someone who only chats in a task's thread the same refusal again."""
    if event.addressed:
        return False
    key = f"told {event.channel} {event.thread_ts} {event.person}"
    marker = {"kind": event.kind, "state": State.DONE, "due_at": None}
    return not event.connection.events.get_or_create(key=key, defaults=marker)[1]


def _take_message(slack: Slack, event: Event) -> None:
    connection, place = event.connection, {"channel": event.channel, "thread_ts": event.thread_ts}
    earlier = connection.events.filter(**place, kind=event.kind, state=State.NEW, ts__lt=event.ts)
    if earlier.exclude(due_at=None, again=False).exists():
        raise NotYet  # The agent gets a thread's messages in their order.
    if (message := _read(slack, event)) is None:
        return _finish(event)
    if not event.addressed and markup.is_aside(message.get("text", "")):
        return _finish(event)
    if (user := connection.user_of(event.person)) is None:
        return _ask_for_link(slack, event)
    require(user, connection.team, Role.MEMBER)
    text = _as_typed(slack, markup.without_address(message.get("text", ""), connection.bot_user_id))
    shared = any(each.get("is_share") for each in message.get("attachments", []))
    caveat = NO_FILES if message.get("files") or shared else ""
    if followed := connection.status_messages.filter(**place).first():
        _steer(event, user, _find(user, followed.task_id), text, caveat)
    elif _NO_REQUEST.fullmatch(text):
        return _finish(event, HELP)
    elif inbox.is_direct(event.channel) and _is_stray_reply(event, message):
        return _finish(event, f"That thread belongs to no task. {HELP}")
    elif not _start(event, user, text, caveat):
        return _finish(event, WHICH, State.WAITING)
    with suppress(TreadleError):  # It is only a receipt.
        slack.call("reactions.add", channel=event.channel, timestamp=event.ts, name="eyes")
    return None


def _read(slack: Slack, event: Event) -> Json | None:
    """Reads the message as it now is. Returns None if its author has deleted it."""
    window = {"oldest": event.ts, "latest": event.ts, "inclusive": True}
    try:
        found = list(slack.messages(event.channel, event.thread_ts, **window))
    except Refused as error:
        if error.code != "thread_not_found":
            raise
        found = []
    for each in found:
        if each["ts"] == event.ts and each.get("user") == event.person:
            return each
    if not event.failures:  # In case Slack's history lags behind its events.
        raise TryAgain("Slack does not show the message.")
    return None


def _is_stray_reply(event: Event, message: Json) -> bool:
    is_mention = markup.mentions(message.get("text", ""), event.connection.bot_user_id)
    return event.ts != event.thread_ts and not is_mention


def _as_typed(slack: Slack, text: str) -> str:
    @cache
    def look_up(slack_id: str) -> str:
        if look_up.cache_info().currsize < MAX_NAMES:
            with suppress(Refused):
                if slack_id[0] in "UW":
                    return name_of(slack.call("users.info", user=slack_id)["user"])
                return str(slack.call("conversations.info", channel=slack_id)["channel"]["name"])
        return slack_id

    return markup.as_typed(text, look_up)


def _ask_for_link(slack: Slack, event: Event) -> None:
    connection = event.connection
    person = slack.call("users.info", user=event.person)["user"]
    enterprise = person.get("enterprise_user", {}).get("enterprise_id")
    if person.get("team_id") != connection.workspace_id and enterprise != connection.enterprise_id:
        _finish(event)  # People of other organisations are told nothing, not even an address.
    elif event.addressed and event.kind == Event.Kind.MESSAGE:
        _finish(event, f"{LINK_FIRST} Your request then starts by itself.", State.WAITING)
    else:
        _finish(event, "" if _is_told_already(event) else f"{LINK_FIRST} Then try again.")


def _find(user: User, pk: UUID) -> Thread:
    try:
        return find_thread(user, pk)
    except Thread.DoesNotExist:
        raise PermissionDenied("You do not have access to that task.") from None


@transaction.atomic
def _steer(event: Event, user: User, thread: Thread, text: str, caveat: str) -> None:
    if re.fullmatch(r"(?i)\W*(stop|cancel)\W*", text):
        actions.stop_task(user, thread)
    elif thread.task_outcome == Outcome.WAITING and markup.is_only_consent(text):
        raise TreadleError(USE_BUTTONS)  # As a message, it would withdraw the request.
    else:
        actions.send_message(user, thread, text)
    _finish(event, caveat)


def _start(event: Event, user: User, text: str, caveat: str) -> bool:
    """Starts a task. Returns False if the person has to choose its repository first."""
    connection, place = event.connection, {"channel": event.channel, "thread_ts": event.thread_ts}
    repository, prompt = choose(user, event, text)
    if repository is None:
        return False

    def follow(thread: Thread) -> None:
        _finish(event, caveat)
        connection.status_messages.create(
            **place,
            task_id=thread.task_id,
            person=event.person,
            direct=inbox.is_direct(event.channel),
            repository=thread.repository,
        )
        # Until now, replies in the thread were nobody's business.
        inbox.queue_scan(connection, event.ts, event.channel, event.thread_ts)
        waiting = connection.events.filter(**place, state=State.WAITING, person=event.person)
        waiting.update(state=State.NEW, again=True)

    model, rules = model_for(repository, zdr=False), Rules(policy="on-request")
    start_from_prompt(user, repository, prompt, model=model, rules=rules, along=follow)
    return True


def _take_click(slack: Slack, event: Event) -> None:
    if (user := event.connection.user_of(event.person)) is None:
        return _ask_for_link(slack, event)
    require(user, event.connection.team, Role.MEMBER)
    subject, _, detail = event.value.partition(" ")
    if event.action == CHOOSE:
        return _take_choice(slack, event, user, UUID(subject), int(detail))
    thread = _find(user, UUID(subject))
    with transaction.atomic():
        thread = actions.locked_for(user, thread)
        question = thread.questions.filter(answered=False).first()
        if question is None or status.fingerprint_of(question) != detail:
            raise TreadleError(ANSWERED)
        actions.decide(user, thread, question.key, cast(Decision, event.action))
        return _finish(event)


def _take_choice(slack: Slack, event: Event, user: User, request_id: UUID, pk: int) -> None:
    usable = {each.pk: each for each in choices_for(user, event.connection.team)}
    if pk not in usable:
        raise TreadleError("You can no longer use that repository. Choose another.")
    request = event.connection.events.filter(
        pk=request_id,
        person=event.person,
        state=State.WAITING,
        created_at__gt=timezone.now() - LONGEST_WAIT,
    )
    with transaction.atomic():
        if not request.update(repository=pk, state=State.NEW, again=True):
            raise TreadleError("That request has been dealt with, or is too old. Ask again.")
        _finish(event)
    with suppress(TreadleError):  # The menu does no harm if it stays.
        chosen = blocks.note("You chose a repository", f"You chose {usable[pk].name}.")
        slack.call("chat.update", channel=event.channel, ts=event.ts, **chosen)


def _tell(slack: Slack, event: Event) -> None:
    connection, answer = event.connection, event.answer
    elements = []
    if answer.startswith(LINK_FIRST):
        url = f"{settings.SITE_URL}/slack/?{page_team.FIELD}={connection.team_id}"
        elements.append(blocks.link_button("Link your account", url))
    if answer == WHICH and (user := connection.user_of(event.person)):
        usable = choices_for(user, connection.team)
        options = {f"{event.pk} {each.pk}": each.name for each in usable}
        if options:
            elements.append(blocks.menu("Choose a repository", CHOOSE, options))
        answer += " Next time you can begin with “in NAME:”."
    if event.kind == Event.Kind.MESSAGE and not inbox.is_direct(event.channel):
        with suppress(Refused):
            found = slack.call("chat.getPermalink", channel=event.channel, message_ts=event.ts)
            elements.append(blocks.link_button("Your message", found["permalink"]))
    content = blocks.note(
        WHICH if event.answer == WHICH else "About your request", answer, *elements
    )
    slack.post_once(uuid5(event.pk, event.answer), slack.direct_channel(event.person), content)
    Event.objects.filter(pk=event.pk).update(answer="")
