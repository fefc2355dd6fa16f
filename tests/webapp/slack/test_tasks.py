from copy import copy
from uuid import uuid4

from agent_worker.events import Approval
from agent_worker.scripted.replies import say
from tests.support.accounts import logged
from tests.support.model import escalated
from tests.support.receivers import send_now
from tests.support.slack import BOT_TOKEN, GENERAL, MENTION, controls, shown
from tests.support.threads import events
from webapp.accounts.models import Team
from webapp.notifications import channels, sending
from webapp.notifications.actions import settings_of
from webapp.notifications.models import Kind, Notification, Preference
from webapp.repos.models import Repository
from webapp.slack.choosing import choose
from webapp.slack.models import Connection, Event
from webapp.threads import actions, record
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.models import Thread


def said(thread):
    return [(each.author, each.text) for each in events(thread, "user_message")]


def question(thread, **fields):
    record.ask(Thread.objects.get(pk=thread.pk), Approval(**{"key": "1-1", "title": "ls"} | fields))


def test_a_mention_starts_a_task_that_one_message_follows(
    slack, ask, settle, link, work, model, member, admin, viewer, repository
):
    ts, thread = ask(f"Fix <http://setup.py|setup.py> &amp; tell <@U0MEMBER>, not {BOT_TOKEN}")
    assert (thread.created_by, thread.repository) == (member, repository)
    assert said(thread)[0][1].startswith("Fix setup.py & tell @member, not ")
    assert BOT_TOKEN not in said(thread)[0][1]
    (message,) = slack.posted()
    assert (message["thread_ts"], message["text"]) == (ts, "Queued")

    answer = "<!channel> <@U0ADMIN> see https://a.test\n```sh\nmake\n```\n" + "long " * 2000
    model.will(
        [escalated("echo 1 > a", "a.example.test")],
        [escalated("echo 2 > b", "b.example.test")],
        [say(answer)],
    )
    work(thread)
    settle()
    (first,) = slack.posted()
    assert "echo 1 > a" in shown(first)

    watcher, colleague = link(viewer), link(admin)
    slack.click(watcher, first, "Allow once")
    slack.click(slack.add_person("unlinked"), first, "Allow once")
    slack.click(watcher, first, "Open the task")
    settle()
    assert "member role" in shown(*slack.told(watcher))
    assert "Link your Slack account" in shown(*slack.told("U0UNLINKED"))
    assert not logged("approval.decided")

    slack.click(colleague, first, "Allow once")
    settle()
    work(thread)
    slack.click(colleague, first, "Allow for this task")  # It was shown for the first call.
    slack.sockets.send_all_again()
    settle()
    assert "answered already" in shown(*slack.told(colleague))
    assert [each.actor for each in logged("approval.decided")] == [admin]
    (second,) = slack.posted()
    assert "echo 2 > b" in shown(second)

    slack.click(colleague, second, "Deny")
    settle()
    thread = work(thread)
    settle()
    (last,) = slack.posted()
    assert (last["ts"], last["text"]) == (message["ts"], thread.outcome.label)
    assert "<!channel> <@U0ADMIN> see https://a.test\nmake\nlong" in shown(last)
    assert "The rest is in Treadle" in shown(last)
    assert list(controls(last)) == ["Open the task"]
    assert [each.decision for each in events(thread, "approval")][1::2] == ["once", "denied"]


def test_a_bare_yes_leaves_the_request_for_the_buttons(slack, ask, settle):
    ts, thread = ask()
    question(thread)
    for text in ("Yes, go ahead!", ":+1::skin-tone-3:"):
        slack.say("U0MEMBER", text, ts)
    settle()
    assert "Allow once" in controls(*slack.posted())
    assert ["still waiting" in shown(each) for each in slack.told("U0MEMBER")] == [True, True]
    for text in ("Yes, but in /tmp", "ok"):
        slack.say("U0MEMBER", text, ts)
    settle()
    assert [text for _, text in said(thread)] == ["Do it", "Yes, but in /tmp", "ok"]
    assert not thread.questions.filter(answered=False)


def test_replies_steer_in_order_and_others_are_left_alone(slack, ask, settle, link, admin, viewer):
    ts, thread = ask()
    colleague, watcher = link(admin), link(viewer)
    stranger, unlinked = slack.add_person("guest", "T0ELSE"), slack.add_person("unlinked")
    slack.troubles["conversations.replies"] = ["internal_error"]
    first = slack.say(colleague, "Add tests", ts)
    slack.say("U0MEMBER", f"{MENTION} And docs", ts, subtype="file_share", files=[{"id": "F1"}])
    slack.say(colleague, "<@U0MEMBER> lunch?", ts)
    slack.say(colleague, "Not in the thread")
    slack.say("U0OTHERBOT", f"{MENTION} Loop", ts, bot_id="B0OTHER")
    slack.say(colleague, "has joined", ts, subtype="channel_join")
    for person in (watcher, unlinked, stranger) * 2:
        slack.say(person, "Delete it all", ts)
    slack.say(stranger, f"{MENTION} Start one")
    settle()
    slack.edit(ts, f"{MENTION} Do it differently")
    slack.edit(first, f"{MENTION} Add more tests")
    slack.sockets.send_all_again()
    settle()
    assert said(thread) == [("member", "Do it"), ("admin", "Add tests"), ("member", "And docs")]
    assert slack.message(GENERAL, first)["reactions"] == ["eyes"]
    assert "not what was attached" in shown(*slack.told("U0MEMBER"))
    assert [len(slack.told(each)) for each in (watcher, unlinked, stranger)] == [1, 1, 0]

    slack.say(colleague, "Stop!", ts)
    settle()
    assert [each["text"] for each in slack.posted()] == ["Stopped"]
    assert Thread.objects.count() == 1


def test_a_refusal_goes_only_to_its_author(slack, ask, link, viewer, team):
    ask("Do it", link(viewer))
    ask("")
    Team.objects.update(monthly_budget=0)
    ask()
    assert "member role" in shown(*slack.told("U0VIEWER"))
    help_, refusal = map(shown, slack.told("U0MEMBER"))
    assert "Say what you would like" in help_
    assert "budget" in refusal
    assert not slack.posted()
    assert not Thread.objects.exists()


def test_a_repository_is_asked_for_once_in_a_channel(slack, ask, settle, repository, team):
    Repository.objects.create(team=team, name="acme/secret", url="/secret", limited=True)
    Repository.objects.create(team=team, name="acme/" + "long" * 30, url="/long")
    ts, nothing = ask("Fix it")
    slack.say("U0MEMBER", "With tests", ts)
    settle()
    (menu,) = slack.told("U0MEMBER")
    assert nothing is None
    assert "secret" not in shown(menu)
    assert not slack.posted()

    for _ in range(2):
        slack.click("U0MEMBER", menu, repository.name)
    settle()
    assert [text for _, text in said(Thread.objects.get())] == ["Fix it", "With tests"]
    assert f"You chose {repository.name}" in shown(slack.told("U0MEMBER")[0])
    assert ask("Another")[1].title == "Another"


def test_a_repository_is_named_as_people_name_it(member, team):
    for name in ("acme/api", "acme/web", "old/web", "acme/docs"):
        Repository.objects.create(team=team, name=name, url=f"https://forge.test/{name}.git")
    connection = Connection.objects.create(team=team)
    docs = Repository.objects.get(name="acme/docs")
    connection.status_messages.create(task_id=uuid4(), channel="C1", repository=docs)
    for text, name, prompt in [
        ("in api: Fix it", "acme/api", "Fix it"),
        ("In `Acme/API`, fix it", "acme/api", "fix it"),
        ("api:\nFix it", "acme/api", "Fix it"),
        ("repo=old/web Fix it", "old/web", "Fix it"),
        ("in https://forge.test/acme/web: Fix it", "acme/web", "Fix it"),
        ("in api fix it", "acme/api", None),
        ("in web: Fix it", None, None),
        ("in apo: Fix it", None, None),
        ("Bug: the api is slow", "acme/docs", None),
        ("in README.md, fix a typo", "acme/docs", None),
        ("api calls are slow", "acme/docs", None),
    ]:
        found = choose(member, Event(connection=connection, channel="C1"), text)
        assert (found.repository and found.repository.name, found.prompt) == (name, prompt or text)
    assert choose(member, Event(connection=connection, channel="C2"), "Fix it").repository is None


def test_only_what_is_shown_in_full_can_be_allowed(slack, ask, settle, member):
    _, thread = ask()
    question(thread, patch="+x\n" * 2000)
    settle()
    (message,) = slack.posted()
    assert list(controls(message)) == ["Deny", "Open the task"]
    slack.click("U0MEMBER", message, "Deny")
    settle()

    question(thread, key="1-2", title="ls \u202e", hosts=["a.test"])
    settle()
    assert "ls \\u202e\nIt can reach a.test." in shown(*slack.posted())
    actions.decide(member, thread, "1-2", "once")

    question(thread, key="pause-1", title="It has spent $30.", pause=True)
    settle()
    (message,) = slack.posted()
    assert message["text"] == "Paused"
    slack.click("U0MEMBER", message, "Stop the turn")
    settle()
    assert slack.posted()[0]["text"] == "Stopped"


def test_a_notification_is_a_direct_message_that_can_be_answered(
    slack, settle, link, start, owner, team, provider
):
    direct = channels.CHANNELS["slack"]
    assert "Link your Slack account" in direct.why_unavailable(owner, team)
    person = link(owner)
    Preference.objects.create(user=owner, kind=Kind.NEEDS_YOU, channel="slack")
    thread = start("Tidy up")

    def asks(key):
        question(thread, key=key, title=f"rm {key}")
        notification = Notification.objects.get()
        for _ in range(2):  # As after a worker has died before it could record the first.
            sending.send(copy(notification))
        settle()

    asks("1-1")
    (first,) = slack.told(person)
    assert "Tidy up" in shown(first)
    slack.click(person, first, "Allow once")
    settle()
    asks("1-2")
    first, second = slack.told(person)
    assert ("rm" in shown(first), "rm 1-2" in shown(second)) == (False, True)
    slack.say(person, "Leave it", second["ts"], slack.direct(person))
    settle()
    assert said(thread)[-1] == ("owner", "Leave it")
    erase_thread(owner, thread)
    settle()
    assert "Tidy up" not in str(slack.messages)

    paused = channels.Message("A schedule is paused", "https://t.test/s", "<!here> Nightly")
    message_id = uuid4()
    for _ in range(2):
        direct.send(owner, team, paused, message_id)
    assert "<!here> Nightly" in shown(*slack.told(person)[2:])

    question(start())
    slack.troubles["conversations.open"] = ["user_disabled"]
    send_now(Notification, sending.send)
    assert "user_disabled" in settings_of(owner).problem  # There is no mail to stand in.
