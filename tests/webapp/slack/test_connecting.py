import json
import subprocess
import sys

import pytest
from django.core.exceptions import PermissionDenied
from django.db import connection as database
from django.utils import timezone
from typer.testing import CliRunner

from agent_worker.errors import TreadleError
from tests.support import ROOT, eventually
from tests.support.accounts import logged
from tests.support.api import Api
from tests.support.slack import APP_TOKEN, BOT_TOKEN, MENTION, controls, shown
from webapp.accounts.models import Team
from webapp.cli.commands.root import app
from webapp.slack import actions
from webapp.slack.health import status_of
from webapp.slack.listening import Listener
from webapp.slack.models import Account, Connection
from webapp.threads.models import Thread


def test_tokens_are_tested_sealed_and_never_shown(slack, client, admin, team, outsider):
    client.force_login(admin)
    assert "socket_mode_enabled" in client.get("/slack/").text

    def connect(bot=BOT_TOKEN, app=APP_TOKEN):
        form = {"bot_token": bot, "app_token": app}
        return client.post("/slack/connect/", form, follow=True).text

    assert "not connected yet" in connect("", "")
    assert "begins with xoxb-" in connect(bot="xoxp-1-a-user-token")
    assert "the bot token is not valid" in connect(bot="xoxb-1-old")
    assert "the app-level token is not valid" in connect(app="xapp-1-A0APP-1-old")
    assert "different Slack apps" in connect(app="xapp-1-A0OTHER-1-x")
    slack.troubles["auth.test"] = ["lost"]
    assert "could not be reached" in connect()
    slack.scopes.remove("im:write")
    refused = connect()
    assert "lacks im:write" in refused
    assert not Connection.objects.exists()

    slack.scopes.append("im:write")
    page = connect(bot=f' "{APP_TOKEN}"\n', app=f"export SLACK_BOT_TOKEN={BOT_TOKEN}")
    assert "no worker is listening yet" in page
    with database.cursor() as cursor:
        cursor.execute("SELECT * FROM slack_connection")
        stored = str(cursor.fetchall())
    (entry,) = logged("slack.connected")
    for text in (page, refused, stored, f"{entry.target} {entry.details}"):
        assert BOT_TOKEN not in text
        assert APP_TOKEN not in text
    with pytest.raises(TreadleError, match="Another team uses this Slack app"):
        actions.connect(outsider, Team.objects.get(name="Others"), BOT_TOKEN, APP_TOKEN)


def test_the_api_manages_the_connection(slack, admin):
    api = Api(admin)
    assert api.get("slack")["state"] == "none"
    assert api.get("slack/manifest")["settings"]["socket_mode_enabled"]
    made = api.ok("PUT", "slack", bot_token=BOT_TOKEN, app_token=APP_TOKEN)
    assert (made["state"], made["workspace"]) == ("waiting", "Acme")
    assert "xoxb" not in json.dumps(made)
    assert api.refused("PUT", "slack", bot_token="xoxb-wrong").startswith("422 refused")
    assert api.get("slack")["state"] == "waiting"
    slack.tokens.remove(BOT_TOKEN)
    assert "not valid" in Api(admin).send("PUT", "slack", {}).text
    assert api.get("slack")["state"] == "failing"
    assert api.ok("DELETE", "slack")["state"] == "none"
    assert logged("slack.disconnected")


def test_the_command_manages_a_servers_connection(slack, owner, live_server):
    env = {"TREADLE_URL": live_server.url, "TREADLE_TOKEN": Api(owner).secret}

    def treadle(*arguments, **more):
        done = CliRunner().invoke(app, ["slack", *arguments], env=env | more)
        return done.exit_code, done.output.strip()

    assert treadle("connect", SLACK_APP_TOKEN=None, SLACK_BOT_TOKEN=None)[0] == 1
    assert "Acme" in treadle("connect", SLACK_APP_TOKEN=APP_TOKEN, SLACK_BOT_TOKEN=BOT_TOKEN)[1]
    slack.tokens.remove(APP_TOKEN)
    assert treadle("test") == treadle() == (1, "Slack says that the app-level token is not valid.")
    assert treadle("disconnect") == (0, "Slack is not connected.")


def test_the_sdk_is_loaded_only_when_slack_is_called():
    code = "import django, sys; django.setup(); import webapp.urls, webapp.slack.periodic; "
    code += "sys.exit('slack_sdk' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_the_page_says_why_the_connection_fails(slack, connection, client, owner):
    listener, team = Listener(), connection.team
    slack.sockets.blocked = True
    listener.tend()
    client.force_login(owner)
    assert "WebSocket could not be opened" in client.get("/slack/").text
    assert "Failing" in client.get("/settings/").text

    slack.sockets.blocked = False
    Connection.objects.update(lease_expires=timezone.now())
    listener.tend()
    assert "listening in Acme as @treadle" in client.get("/slack/").text

    eventually(lambda: slack.sockets.open)
    slack.tokens.remove(BOT_TOKEN)
    slack.sockets.send_event("tokens_revoked", {"type": "tokens_revoked"})
    eventually(lambda: not slack.sockets.unacknowledged)
    Connection.objects.update(lease_expires=timezone.now())
    listener.tend()
    assert status_of(team).summary == "Slack says that the bot token is not valid."
    assert not listener.sockets


def link_sent_to(slack, person):
    url = controls(slack.told(person)[-1])["Confirm in Treadle"][0]["url"]
    return url[url.index("/slack/") :]


def test_a_link_binds_only_the_account_that_asked_and_the_request_then_starts(
    slack, settle, client, member, admin, team, repository, provider
):
    ann, other = slack.add_person("ann"), slack.add_person("admin")
    slack.say(ann, f"{MENTION} Fix it")
    settle()
    (invitation,) = slack.told(ann)
    assert "Link your Slack account" in shown(invitation)
    assert not slack.posted()

    # Neither a link for another's Slack account, nor one that another has asked for, binds.
    actions.send_link(admin, team, "admin@example.test")
    actions.send_link(admin, team, "ann@example.test")
    client.force_login(member)
    for path in (link_sent_to(slack, other), link_sent_to(slack, ann), "/slack/link/made-up/"):
        assert client.post(path).status_code == 403
    assert "Nobody in Acme" in client.post("/slack/", {"email": member.email}).text
    client.post("/slack/", {"email": " Ann@Example.test "})
    path = link_sent_to(slack, ann)
    assert "ann" in client.get(path).text
    assert not Account.objects.exists()

    client.post(path)
    settle()
    assert Thread.objects.get().created_by == member
    assert [each.actor for each in logged("slack.linked")] == [member]
    assert status_of(team).linked == [member.email]
    client.post("/slack/unlink/")
    assert not Account.objects.exists()


def test_a_link_expires_and_ends_with_the_membership(connection, link, member, monkeypatch):
    person = link(member)
    token = actions.link_token(actions.Link(connection.pk, member.pk, person, "member"))
    monkeypatch.setattr(actions, "LINK_MINUTES", -1)
    with pytest.raises(PermissionDenied, match="expired"):
        actions.confirm_link(member, token)
    member.memberships.all().delete()
    assert connection.user_of(person) is None
