"""Real processes, from the command that connects Slack to the answer in its thread."""

import json

from agent_worker.scripted.replies import say
from tests.support import eventually
from tests.support.slack import APP_TOKEN, BOT_TOKEN, MENTION, FakeSlack, shown

LINK = """
from webapp.accounts.models import Membership
from webapp.repos.actions import attach_repository
from webapp.slack.models import Connection
own = Membership.objects.get()
attach_repository(own.user, own.team, {origin!r})
Connection.objects.get().accounts.create(membership=own, person="U0ANN", name="ann")
"""


def test_two_workers_answer_a_mention_once(team_install, model, origin):
    install = team_install
    install.use_model(model)
    model.will([say("It is a calculator.")])
    with FakeSlack() as slack:
        install.env["TREADLE_SLACK_API_URL"] = slack.url
        assert json.loads(install.run("slack", "manifest").stdout)["features"]["bot_user"]
        install.env |= {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}
        assert install.json("slack", "connect")["state"] == "waiting"
        del install.env["SLACK_BOT_TOKEN"], install.env["SLACK_APP_TOKEN"]
        done = install.manage("shell", "-c", LINK.format(origin=str(origin)))
        assert done.returncode == 0, done.stderr
        slack.say(slack.add_person("ann"), f"{MENTION} What is this?")  # Nobody is listening yet.
        install.up()
        install.worker()
        eventually(lambda: slack.sockets.open)
        slack.announce("C0GENERAL", slack.messages["C0GENERAL"][0])
        eventually(lambda: any("It is a calculator." in shown(each) for each in slack.posted()), 90)
        assert (len(slack.posted()), len(slack.sockets.open), len(model.requests)) == (1, 1, 1)
        assert "listening in Acme" in install.run("slack").stdout
