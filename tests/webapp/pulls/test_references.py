import pytest

from agent_worker.scripted.replies import say, shell
from tests.support.threads import finished
from webapp.pulls import actions, periodic
from webapp.repos.actions import limit_repository

pytestmark = pytest.mark.gitea


def test_what_a_limited_repository_says_reaches_the_forge_only_when_a_person_publishes(
    gitea, shop, owner, provider, repository, model, settle
):
    limit_repository(owner, repository, limited=True, members=[])
    prompt = f"{gitea.url}/{shop.name}/issues/{shop.issue()}"
    options = {"model": provider.models.first(), "references": [repository]}
    model.will([shell("echo 1 > a")], [say("A trade secret")])
    thread = finished(actions.start_from_prompt(owner, shop.repository, prompt, **options))
    periodic.write_comments()
    (comment,) = shop.bot_comments(1)
    assert (thread.outcome, shop.pulls()) == ("unpublished", [])
    assert "Open the task" in comment
    assert "secret" not in comment

    model.will([say("Add a\n\nIt adds a.")])
    actions.publish(owner, thread)
    assert finished(thread).outcome == "completed"
    assert len(shop.pulls()) == 1

    shop.review(2, "Why this?")
    model.will([say("Comment 1: Because of the trade secret.")])
    settle()
    (reply,) = shop.bot_replies(2)
    assert ("secret" in reply, thread.get_absolute_url() in reply) == (False, True)
