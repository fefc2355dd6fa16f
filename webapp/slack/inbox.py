"""Records what arrives from Slack, once however often it arrives. `handling.py` acts on it."""

from datetime import timedelta
from uuid import uuid4

from django.utils import timezone

from webapp.slack import markup, status
from webapp.slack.client import Json, Slack, is_shared
from webapp.slack.models import Connection, Event, task_ids
from webapp.threads.models import Thread

MAX_AGE = timedelta(days=1)
"""Older messages start nothing, whether they were missed or are edited now."""
THREADS_SCANNED_FOR = timedelta(days=7)
SCAN_SPACING = timedelta(seconds=2)
"""Keeps the scans well within Slack's 50 requests a minute."""
SHARING_SECONDS = 300
_BY_PEOPLE = (None, "thread_broadcast", "file_share", "me_message")


def record(connection: Connection, payload: Json) -> None:
    """Records the payload of an event or of an interaction."""
    event = payload.get("event", {})
    if payload.get("type") == "block_actions":
        _record_click(connection, payload)
    elif event.get("type") in ("app_mention", "message"):
        record_message(connection, event.get("channel", ""), event)
    elif event.get("type") == "channel_shared":
        connection.status_messages.filter(channel=event["channel"]).update(again=True)
    elif event.get("type") in ("app_uninstalled", "tokens_revoked"):
        Connection.objects.filter(pk=connection.pk).update(listener=None)


def record_message(connection: Connection, channel: str, message: Json) -> None:
    """Records a person's message, if it is to Treadle or in the thread of a task."""
    person = message.get("user")
    is_bot = message.get("bot_id") or person in (None, connection.bot_user_id, "USLACKBOT")
    if is_bot or message.get("subtype") not in _BY_PEOPLE:
        return
    if float(message["ts"]) < max(connection.since, timezone.now() - MAX_AGE).timestamp():
        return
    place = {"channel": channel, "thread_ts": message.get("thread_ts") or message["ts"]}
    text, ts = message.get("text", ""), message["ts"]
    addressed = is_direct(channel) or markup.mentions(text, connection.bot_user_id)
    if addressed or connection.status_messages.filter(**place).exists():
        fields = {"kind": Event.Kind.MESSAGE, "ts": ts, "person": person, "addressed": addressed}
        connection.events.get_or_create(key=f"{channel} {ts}", defaults=place | fields)


def is_direct(channel: str) -> bool:
    return channel.startswith("D")


def _record_click(connection: Connection, payload: Json) -> None:
    person, container = payload["user"]["id"], payload.get("container", {})
    for action in payload["actions"]:
        if value := action.get("selected_option", action).get("value"):  # A link has none.
            fields = {
                "kind": Event.Kind.CLICK,
                "channel": container["channel_id"],
                "ts": container["message_ts"],
                "person": person,
                "addressed": True,
                "action": action["action_id"],
                "value": value,
            }
            connection.events.get_or_create(key=f"{person} {action['action_ts']}", defaults=fields)


def queue_scan(
    connection: Connection, oldest: str, channel: str = "", thread_ts: str = "", place: int = 0
) -> None:
    """Queues a search for messages after `oldest`: in a thread, in a channel, or everywhere."""
    connection.events.create(
        key=uuid4().hex,
        kind=Event.Kind.SCAN,
        channel=channel,
        thread_ts=thread_ts,
        ts=oldest,
        due_at=timezone.now() + place * SCAN_SPACING,
    )


def scan(slack: Slack, event: Event) -> None:
    """Records the messages that came while no socket was open, which Slack may never resend."""
    connection = event.connection
    if event.channel:
        found = slack.messages(event.channel, event.thread_ts, oldest=event.ts)
        for message in sorted(found, key=lambda each: each["ts"]):
            if message["ts"] > event.ts:  # A thread's first message is always among them.
                record_message(connection, event.channel, message)
        return
    channels = check_sharing(slack, connection)
    recent = Thread.objects.filter(
        team=connection.team, active_at__gt=timezone.now() - THREADS_SCANNED_FOR
    )
    posted = connection.status_messages.filter(superseded=False).exclude(thread_ts="")
    followed = posted.filter(task_id__in=task_ids(recent))
    places = [(each["id"], "") for each in channels]
    places += followed.order_by("-created_at").values_list("channel", "thread_ts")
    pending = connection.events.filter(kind=Event.Kind.SCAN, ts__lte=event.ts, claim=None)
    covered = set(pending.exclude(due_at=None).values_list("channel", "thread_ts"))
    for number, place in enumerate(each for each in places if each not in covered):
        queue_scan(connection, event.ts, *place, number)


def queue_sharing_check(connection: Connection) -> None:
    """Queues one check in each period, however many workers ask for it."""
    key = f"sharing {int(timezone.now().timestamp() // SHARING_SECONDS)}"
    connection.events.get_or_create(key=key, defaults={"kind": Event.Kind.SHARING})


def check_sharing(slack: Slack, connection: Connection) -> list[Json]:
    """Has the messages in shared channels emptied, and returns all of the app's channels.

    Slack sends no event for an invitation, only when the other organisation is in already.
    """
    kinds = "public_channel,private_channel,mpim,im"
    channels = list(
        slack.pages("users.conversations", "channels", types=kinds, exclude_archived=True)
    )
    shared = [each["id"] for each in channels if is_shared(each)]
    showing = connection.status_messages.exclude(written=status.digest(status.HIDDEN))
    showing.filter(channel__in=shared).update(again=True)
    return channels
