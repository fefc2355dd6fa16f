"""An issue has one pull request at a time, and one that was closed stays so."""

import pytest

from agent_worker.scripted.replies import say, shell
from tests.support.forge import change
from tests.support.threads import finished, meanwhile
from webapp.pulls import actions
from webapp.pulls.models import publication_of
from webapp.threads.actions.erasing import erase_thread

pytestmark = pytest.mark.gitea


def test_a_mention_on_a_closed_pull_request_starts_nothing(shop, opened, settle):
    shop.comment(2, "@treadle thanks, but we do not want this")
    shop.call("PATCH", "pulls/2", state="closed")
    assert (settle().turns.count(), len(shop.pulls())) == (1, 1)
    (comment,) = shop.bot_comments(2)
    assert comment.endswith("reopen it and ask again.")


def test_the_label_starts_over_only_once_the_pull_request_is_closed(owner, shop, opened, settle):
    shop.relabel(1)
    assert settle(turns=False) == opened
    (comment,) = shop.bot_comments(1)
    assert "pull request #\u20602 was open" in comment
    erase_thread(owner, opened)
    shop.comment(1, "@treadle and this")
    assert settle(turns=False) == opened
    shop.call("PATCH", "pulls/2", state="closed")
    shop.relabel(1)
    assert settle(turns=False) != opened


def test_work_after_a_close_is_published_only_when_someone_asks(
    client, owner, shop, model, opened, settle
):
    close = meanwhile(lambda: shop.call("PATCH", "pulls/2", state="closed"), [say("Added.")])
    model.will([shell("touch a")], close, [shell("touch b")], [say("Added.")])
    for request in ("@treadle add a", "@treadle add b"):
        shop.comment(1, request)
        settle()
    (pull,) = shop.pulls()
    assert len(shop.commits(pull["head"]["ref"])) == 1
    assert "Pull request #\u20602 was closed" in shop.bot_comments(1)[0]

    client.force_login(owner)
    assert "Open a new pull request" in client.get(f"/tasks/{opened.pk}/publication/").text
    model.will([say("Greet again")])
    client.post(f"/tasks/{opened.pk}/publish/")
    assert finished(opened).pull_state == "open"
    files = [each["filename"] for each in shop.call("GET", "pulls/3/files")]
    assert files == ["a", "b", "greet.py"]


def test_a_reopened_pull_request_goes_on_where_it_was(shop, model, opened, settle):
    shop.call("PATCH", "pulls/2", state="closed")
    shop.comment(1, "@treadle why this way?")
    model.will([say("It is short.")], *change("touch a"))
    settle()
    shop.call("PATCH", "pulls/2", state="open")
    shop.comment(2, "@treadle add a")
    settle()
    (pull,) = shop.pulls()
    assert len(shop.commits(pull["head"]["ref"])) == 2


@pytest.mark.parametrize(("method", "fields"), [("PATCH", {"state": "closed"}), ("DELETE", {})])
def test_an_issue_that_ends_during_the_turn_gets_a_pull_request_only_by_a_click(
    owner, shop, model, settle, method, fields
):
    shop.label(shop.issue())
    end = meanwhile(lambda: shop.call(method, "issues/1", **fields), [say("Added.")])
    model.will([shell("touch a")], end)
    thread = settle()
    assert (thread.outcome, len(shop.call("GET", "branches"))) == ("unpublished", 1)
    assert "Issue 1 is no longer open" in publication_of(thread).reason
    model.will([say("Add a")])
    actions.publish(owner, thread)
    assert (finished(thread).outcome, len(shop.pulls())) == ("completed", 1)


def test_work_that_was_held_during_the_merge_can_still_be_approved(
    client, owner, shop, model, opened, settle
):
    shop.comment(1, "@treadle name the owners")
    model.will([shell("touch CODEOWNERS")], [say("Named.")])
    settle()
    shop.merge(2)
    assert settle().outcome == "held"
    client.force_login(owner)
    assert "Approve and publish" in client.get(f"/tasks/{opened.pk}/publication/").text
    model.will([say("Name the owners")])
    actions.publish(owner, opened, publication_of(opened).held)
    assert finished(opened).outcome == "completed"
    assert [each["filename"] for each in shop.call("GET", "pulls/3/files")] == ["CODEOWNERS"]
