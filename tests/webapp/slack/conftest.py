import pytest
from django.utils import timezone

from tests.support import eventually
from tests.support.slack import APP_TOKEN, BOT_TOKEN, MENTION, FakeSlack
from webapp.notifications.outbox import send_due
from webapp.slack import actions, jobs
from webapp.slack.listening import Listener
from webapp.slack.models import Event, StatusMessage
from webapp.threads.models import Thread


@pytest.fixture
def slack(settings, monkeypatch):
    with FakeSlack() as fake:
        monkeypatch.setattr(settings.CONFIG, "slack_api_url", fake.url)
        yield fake


@pytest.fixture
def connection(slack, owner, team):
    return actions.connect(owner, team, BOT_TOKEN, APP_TOKEN)


@pytest.fixture
def listener(slack, connection):
    made = Listener()
    made.tend()
    eventually(lambda: slack.sockets.open)
    yield made
    for socket in made.sockets.values():
        socket.close()


@pytest.fixture
def link(slack, connection):
    """Gives a user a linked account in Slack, and returns its id."""

    def make(user):
        person = slack.add_person(user.display_name)
        token = actions.link_token(actions.Link(connection.pk, user.pk, person, user.display_name))
        actions.confirm_link(user, token)
        return person

    return make


@pytest.fixture
def settle(slack, listener):
    """Does the workers' jobs until none is due, as if every wait before a retry had passed."""

    def run(rounds=6):
        for _ in range(rounds):
            eventually(lambda: not slack.sockets.unacknowledged)
            tables = {Event: jobs.handle_event, StatusMessage: jobs.write_status}
            if not [table for table in tables if jobs.due(table).exclude(due_at=None).exists()]:
                return
            for table, job in tables.items():
                for row in jobs.due(table).exclude(due_at=None).order_by("due_at"):
                    table.objects.filter(pk=row.pk).update(due_at=timezone.now())
                send_due(jobs.due(table), job)

    return run


@pytest.fixture
def ask(slack, settle, link, member, repository, provider):
    """Has the member mention Treadle. Returns the message's timestamp and the newest task."""
    link(member)

    def mention(text="Do it", person="U0MEMBER", **where):
        ts = slack.say(person, f"{MENTION} {text}", **where)
        settle()
        return ts, Thread.objects.order_by("created_at").last()

    return mention
