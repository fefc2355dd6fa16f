"""Real processes with a real Gitea or the fake GitLab, and nothing called by hand."""

import pytest

from tests.support import eventually, free_port
from tests.support.forge import Shop, change
from tests.support.gitea import SCOPES
from tests.support.gitlab_stage import GitLabStage
from webapp.forges.protocol import Ref

CONNECT = """
from webapp.accounts.access import current_team
from webapp.accounts.actions.owner import ensure_owner
from webapp.environments.models import Environment
from webapp.forges.actions import connect
from webapp.pulls.models import Workflow
from webapp.repos.actions.picking import attach_from_forge
owner = ensure_owner()
connection = connect(
    owner, current_team(owner), kind={kind!r}, url={url!r}, token={token!r},
    unlinked_run_as_bot=True
)
repository = attach_from_forge(owner, connection, {name!r})
Environment.objects.create(repository=repository, checks="python3 greet.py")
Workflow.objects.update_or_create(repository=repository, defaults=dict(poll_seconds={seconds}))
Workflow.objects.update(due_at="2000-01-01T00:00Z")
"""
OUTCOMES = "from webapp.pulls.models import Trigger; print(*Trigger.objects.values_list('outcome'))"


def serve(install, model, *, hooks, **given):
    port = free_port()
    install.use_model(model)
    install.env["TREADLE_PUBLIC_URL"] = f"http://127.0.0.1:{port}" * hooks
    install.serving(install.start("up", "--port", str(port)))
    done = install.manage(
        "shell", "-v0", "-c", CONNECT.format(**given, seconds=3600 if hooks else 1)
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.gitea
@pytest.mark.parametrize(("mode", "hooks"), [("team_install", True), ("install", False)])
def test_from_a_label_to_a_second_commit(request, mode, hooks, gitea, model):
    install = request.getfixturevalue(mode)
    shop = Shop(gitea, gitea.regular("bot", SCOPES), "admin")
    serve(
        install,
        model,
        hooks=hooks,
        kind="gitea",
        url=gitea.url,
        token=shop.bot.token,
        name=shop.name,
    )
    model.will(*change("echo 'print(1)' > greet.py"))
    model.will(*change("echo 'print(2)' > greet.py", "Comment 1: Two it is."))
    shop.comment(shop.issue(), "@treadle do it", by=shop.person())
    shop.label(shop.issue())

    (pull,) = eventually(shop.pulls, 90)
    assert "python3 greet.py</code>: exit 0" in pull["body"]
    eventually(lambda: pull["html_url"] in "".join(shop.bot_comments(2)))
    shop.review(pull["number"], "Print two.")
    (reply,) = eventually(lambda: shop.bot_replies(pull["number"]), 90)
    second, _ = shop.commits(pull["head"]["ref"])
    assert f"Two it is.\n\nPushed {second['sha']}" in reply

    assert (len(shop.pulls()), len(shop.bot_comments(2)), shop.bot_comments(1)) == (1, 1, [])
    assert len(install.json("list")) == 1
    assert "They have no write access" in install.manage("shell", "-v0", "-c", OUTCOMES).stdout


@pytest.mark.parametrize("hooks", [True, False], ids=["webhooks", "polling"])
def test_from_a_label_to_a_second_commit_on_gitlab(hooks, install, gitlab, model):
    stage = GitLabStage(gitlab, {"greet.py": "print(0)\n"}, bot_may="admin")
    given = {"kind": "gitlab", "url": gitlab.url, "token": stage.bot.token, "name": stage.repo}
    serve(install, model, hooks=hooks, **given)
    model.will(*change("echo 'print(1)' > greet.py", "Done.\n/close"))
    model.will(*change("echo 'print(2)' > greet.py", "Comment 1: Two it is.\n/merge"))
    stage.label(stage.bob, stage.open_issue())
    issue, request = Ref(1), Ref(1, "!")

    eventually(lambda: "/-/merge_requests/1" in "".join(stage.comments_by(stage.bot, issue)), 90)
    assert "python3 greet.py</code>: exit 0" in stage.at(request).description
    stage.review(stage.bob, 1, "COMMENT", {1: "Print two."}, body="", path="greet.py")
    reply = eventually(
        lambda: [c for c in stage.comments_by(stage.bot, request) if "Pushed" in c], 90
    )
    assert "Two it is." in reply[0]
    assert f"Pushed {stage.at(request).sha}" in reply[0]
    assert (len(stage.state.merge_requests), len(stage.comments_by(stage.bot, issue))) == (1, 1)
    assert (len(install.json("list")), bool(gitlab.deliveries)) == (1, hooks)
