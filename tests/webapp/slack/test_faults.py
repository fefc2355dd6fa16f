from datetime import timedelta

from django.utils import timezone

from tests.support import eventually
from tests.support.slack import BOT_TOKEN, GENERAL, MENTION
from tests.support.threads import events
from webapp.slack import actions
from webapp.slack.health import status_of
from webapp.slack.listening import Listener
from webapp.slack.models import Connection, Event
from webapp.threads.actions import stop_turn
from webapp.threads.models import Thread


def titles():
    return sorted(each.title for each in Thread.objects.all())


def test_lost_answers_and_rate_limits_lose_and_repeat_nothing(slack, ask, settle, member, owner):
    slack.troubles["chat.postMessage"] = ["lost"]
    _, thread = ask()
    assert [each["text"] for each in slack.posted()] == ["Queued"]

    slack.troubles["chat.update"] = ["limited"]
    stop_turn(member, thread)
    settle()
    calls = len(slack.calls)
    ask("Later")
    assert len(slack.calls) == calls
    assert Connection.objects.get().paused_until > timezone.now() + timedelta(seconds=10)
    Connection.objects.update(paused_until=timezone.now())
    settle()
    assert [each["text"] for each in slack.posted()] == ["Stopped", "Queued"]

    slack.tokens.remove(BOT_TOKEN)
    slack.say("U0MEMBER", f"{MENTION} Meanwhile")
    gone = slack.say("U0MEMBER", f"{MENTION} Never mind")
    settle(rounds=1)
    status = status_of(thread.team)
    assert (status.state, status.undelivered[:10]) == ("failing", "2 messages")
    slack.messages[GENERAL].remove(slack.message(GENERAL, gone))
    slack.tokens.add("xoxb-new")
    actions.connect(owner, thread.team, "xoxb-new")
    settle()
    assert titles() == ["Do it", "Later", "Meanwhile"]
    assert status_of(thread.team).undelivered is None


def test_another_worker_takes_over_and_finds_what_was_missed(slack, ask, settle, listener):
    ts, _ = ask("Before")
    other = Listener()
    other.tend()
    assert not other.sockets

    first = slack.sockets.open[0]
    slack.sockets.refresh()
    eventually(lambda: slack.sockets.open and first not in slack.sockets.open)
    ask("After a refresh")

    slack.sockets.drop()  # Its worker has died.
    slack.say("U0MEMBER", "Missed reply", ts)
    missed = slack.say("U0MEMBER", f"{MENTION} Missed mention")
    slack.say("U0MEMBER", "Its reply", missed)
    slack.say("U0MEMBER", "Missed direct", channel=slack.direct("U0MEMBER"))
    Connection.objects.update(lease_expires=timezone.now())
    other.tend()
    listener.tend()
    assert (len(other.sockets), len(listener.sockets)) == (1, 0)
    listener.sockets = other.sockets
    eventually(lambda: slack.sockets.open)
    slack.sockets.send_all_again()
    settle(rounds=8)
    assert titles() == ["After a refresh", "Before", "Missed direct", "Missed mention"]
    texts = [each.text for one in Thread.objects.all() for each in events(one, "user_message")]
    assert (len(texts), {"Missed reply", "Its reply"} <= set(texts)) == (6, True)
    assert len(slack.posted()) == 3


def test_an_event_is_acknowledged_only_once_it_is_stored(slack, ask, settle, monkeypatch):
    tried = []

    def fail(*_):
        tried.append(True)
        raise OSError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr("webapp.slack.inbox.record", fail)
        slack.say("U0MEMBER", f"{MENTION} Do it")
        eventually(lambda: len(tried) == 2)
    assert len(slack.sockets.unacknowledged) == 2
    slack.sockets.unacknowledged.clear()
    slack.sockets.send_all_again()
    settle()
    assert titles() == ["Do it"]
    assert "Do it" not in str(list(Event.objects.values()))


def test_an_outage_longer_than_the_lease_leads_to_a_search(slack, ask, settle, listener):
    settle()
    slack.sockets.subscriptions = []  # As if Slack had given up on these events.
    slack.say("U0MEMBER", f"{MENTION} Do it")
    Connection.objects.update(lease_expires=timezone.now())
    listener.tend()
    settle()
    assert titles() == ["Do it"]


def test_nothing_from_before_a_restore_starts_again(slack, ask, settle):
    slack.say("U0MEMBER", f"{MENTION} Still pending in the backup")
    eventually(lambda: not slack.sockets.unacknowledged)
    slack.sockets.subscriptions = []
    slack.say("U0MEMBER", f"{MENTION} Done since the backup")
    Connection.objects.update(since=timezone.now())  # As a restore does. A search is pending too.
    settle()
    assert not titles()
