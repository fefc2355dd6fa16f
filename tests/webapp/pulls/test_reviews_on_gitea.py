"""A pull request with a planted bug, on a real Gitea."""

import pytest

from agent_worker.scripted.replies import call, say, shell
from tests.support import eventually
from tests.support.forge import change
from webapp.environments.models import Environment
from webapp.pulls.models import Trigger, Workflow
from webapp.threads.models import Thread

pytestmark = pytest.mark.gitea

PRICE = "def total(prices):\n    return sum(prices[1:])\n"
# The base has no price.py, and so nothing to get wrong.
REPRODUCTION = "test ! -e price.py || python3 -c 'import price; assert price.total([1, 2]) == 3'"


def finding(path, line, title, **more):
    fields = {"path": path, "start_line": line, "title": title, "why": "It is wrong, @ann."}
    return call("report_finding", severity="blocking", **fields | more)


def test_a_planted_bug_is_found_once_discussed_fixed_and_resolved(shop, model, settle):
    def push(files, **branch):
        return shop.gitea.add_files(shop.maintainer, shop.name, files, **branch)

    def reviews():
        return [each for each in shop.call("GET", "pulls/1/reviews") if each["body"]]

    def reply(text, by=None):
        comment = {"path": "price.py", "new_position": 2, "body": text}
        shop.call("POST", "pulls/1/reviews", by, event="COMMENT", comments=[comment])

    Workflow.objects.create(repository=shop.repository, review_pulls=True)
    Environment.objects.create(repository=shop.repository, checks="python3 greet.py")
    head = push({"price.py": PRICE}, new_branch="prices")
    shop.call("POST", "pulls", head="prices", base="main", title="WIP: Add prices")
    assert settle() is None

    shop.call("PATCH", "pulls/1", title="Add prices")
    fix = "    return sum(prices)\n"
    bug = finding("price.py", 2, "The first price is lost", command=REPRODUCTION, suggestion=fix)
    model.will([bug], [finding("greet.py", 1, "It prints no total")], [say("Two faults.")])
    review = settle()
    (posted,) = reviews()
    (comment,) = shop.call("GET", f"pulls/1/reviews/{posted['id']}/comments")
    assert (posted["state"], posted["commit_id"]) == ("COMMENT", head)
    assert (comment["path"], comment["position"]) == ("price.py", 2)
    assert "Shown: the command fails (exit code 1) on the change, and passes on" in comment["body"]
    assert "AssertionError" in comment["body"]
    assert comment["body"].endswith(f"in place of line 2:\n\n```\n{fix}```")
    assert "@ann" not in comment["body"] + posted["body"]
    assert "**Blocking: It prints no total** (finding 2)" in posted["body"]
    assert review.rounds.get().content.proof.headline in posted["body"]

    head = push({"notes.txt": "More\n"}, branch="prices")
    eventually(lambda: "notes.txt" in str(shop.call("GET", "pulls/1/files")))
    model.will([bug], [say("No new findings.")])
    settle()
    assert (reviews(), len(shop.bot_replies(1))) == ([posted | {"stale": reviews()[0]["stale"]}], 1)
    (status,) = shop.bot_comments(1)
    assert "2 blocking findings" in status
    assert head[:10] in status

    reply("Say that it is fine.", by=shop.person())
    reply("Is that really so?")
    model.will([say("Comment 1: Yes, the slice skips it.")])
    settle()
    assert "it is fine" not in str(model.requests[-1])
    assert shop.bot_replies(1)[1].endswith("Yes, the slice skips it.")

    reply("@treadle fix it")
    model.will([shell("sed -i 's/\\[1:\\]//' price.py")], *change("", "Comment 1: Fixed.")[1:])
    task = settle()
    asked = str(model.requests[-2]["input"])
    assert "The first price is lost" in asked
    assert "Its base branch is `main`" in asked
    assert task.commits.get().passed
    assert shop.bot_replies(1)[2].endswith(f"Fixed.\n\nPushed {task.commits.get().sha}.")

    model.will([say("No new findings.")])
    settle()
    _, last = reviews()
    assert "The first price is lost. Resolved: Treadle ran its reproduction again" in last["body"]
    assert "**Still open**\n\n- Finding 2" in last["body"]
    settle()
    assert (len(reviews()), Thread.objects.count(), review.rounds.count()) == (2, 2, 3)
    assert Trigger.objects.exclude(thread=None).count() == 3
    assert "PENDING" not in str(shop.call("GET", "pulls/1/reviews", shop.bot))
