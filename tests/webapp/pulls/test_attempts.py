import pytest
from django.urls import reverse

from agent_worker.scripted.replies import say, shell
from tests.support.api import Api
from tests.support.attempts import attempts_of, standing
from tests.support.threads import finished, meanwhile
from webapp.pulls.models import Trigger, Workflow
from webapp.repos.models import Repository
from webapp.threads import actions
from webapp.threads.models import Thread

pytestmark = pytest.mark.gitea

DESCRIPTION = [say("Greet the world\n\nIt greets.")]


@pytest.fixture
def labelled(shop, owner, settle):
    """The two attempts at issue 1, neither of which has begun."""
    path = f"repositories/{shop.repository.pk}/publishing"
    api = Api(owner)
    api.ok("PATCH", path, other_models=["other-model"])
    assert api.ok("PATCH", path, runs_per_issue=2)["other_models"][0]["name"] == "other-model"
    shop.label(shop.issue())
    return attempts_of(settle(turns=False))


def test_an_issue_gets_one_comment_and_only_the_picks_pull_request(
    shop, owner, model, settle, labelled
):
    one, two = labelled
    assert [each.model.name for each in labelled] == ["test-model", "other-model"]
    shop.relabel(1)
    shop.comment(1, "@treadle in French")
    settle(turns=False)
    (comment,) = shop.bot_comments(1)
    assert "Your request is kept" in comment
    assert "Follow the 2 attempts](http" in comment
    assert Thread.objects.count() == 2

    model.will([shell("echo 1 > a")], [say("One")], [shell("echo 2 > a")], [say("Two")])
    finished(one), finished(two)
    assert standing(one) == ("completed", "unpicked")
    assert not shop.pulls()
    actions.pick(owner, two)
    model.will(DESCRIPTION, [say("Deux")])
    settle()
    assert "in French" in model.texts("user")[-1]
    (pull,), (comment,) = shop.pulls(), shop.bot_comments(1)
    assert pull["head"]["ref"].endswith(two.pk.hex[:8])
    assert all(each in comment for each in ("Done", "Deux", pull["html_url"]))
    assert "is kept" not in comment
    # Both attempts together were one of the issue's two requests.
    assert [each.thread for each in Trigger.objects.exclude(thread=None)] == [two, two]


def test_an_attempt_picked_while_it_runs_is_published_when_it_ends(
    shop, owner, provider, model, settle, labelled
):
    one, two = labelled
    answer = meanwhile(lambda: actions.pick(owner, two), [say("Two")])
    model.will([shell("echo 2 > a")], answer, DESCRIPTION)
    assert finished(two).pull_state == "open"
    assert attempts_of(one)[0].status == "cancelled"

    provider.models.filter(name="other-model").update(retired=True)
    shop.label(number := shop.issue())
    settle()
    assert "no longer offered" in shop.bot_comments(number)[0]
    assert Thread.objects.filter(kind="task").count() == 2


def test_on_a_pull_request_only_the_pick_pushes_and_answers_the_review(
    shop, owner, provider, model, settle
):
    Workflow.objects.create(repository=shop.repository, rivals=[provider.models.last().pk])
    shop.call("POST", "contents/new.py", content="", new_branch="theirs")
    shop.call("POST", "pulls", title="Theirs", head="theirs", base="main")
    shop.review(1, "@treadle greet the world")
    one, two = attempts_of(settle(turns=False))
    model.will([shell("echo 1 > a")], [say("One")], [shell("echo 2 > a")], [say("Two")])
    finished(one), standing(finished(two))
    settle(turns=False)
    assert (len(shop.commits("theirs")), shop.bot_replies(1)) == (1, [])
    actions.pick(owner, two)
    settle()
    pushed, _ = shop.commits("theirs")
    (reply,) = shop.bot_replies(1)
    assert reply.endswith(f"Two\n\nPushed {pushed['sha']}.")


def test_the_settings_page_keeps_the_attempts_and_shows_their_cost(hub, client, owner, provider):
    other = provider.models.get(name="other-model")
    path = reverse("workflow", args=[Repository.objects.get().pk])
    fields = {"label": "treadle", "ci_fixes": 0, "runs_per_issue": 10, "poll_seconds": 30}
    client.force_login(owner)
    for chosen, saved in (({"attempt_3": other.pk}, [other.pk]), ({}, [])):
        assert client.post(path, fields | chosen).status_code == 302
        assert Workflow.objects.get().rivals == saved
        assert ("2 attempts, each paid for" in client.get(path).text) == bool(saved)
