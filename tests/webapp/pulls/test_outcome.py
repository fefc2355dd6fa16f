import base64

import pytest

from agent_worker.scripted.replies import Refusal, say, shell
from tests.support import eventually
from tests.support.forge import change
from tests.support.threads import meanwhile
from webapp.accounts.models import Team
from webapp.environments.models import Environment
from webapp.pages.task_list import listing
from webapp.pulls import actions
from webapp.pulls.models import publication_of
from webapp.threads.actions import decide, retry_turn
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.models import Thread

pytestmark = pytest.mark.gitea


def test_the_comment_and_the_pull_request_follow_the_checks_and_ci(owner, shop, model, settle):
    Environment.objects.create(repository=shop.repository, checks='test "$KEY"', check_rounds=0)
    shop.label(shop.issue())
    model.will(*change("touch new", "Everything passes."))
    thread = settle()
    (comment,) = shop.bot_comments(1)
    assert ("❌ **Checks failed.**" in comment, "✅" in comment) == (True, False)
    assert comment.index("1 file changed in all, checks failed.") < comment.index("Everything")

    Environment.objects.update(agent_secrets={"KEY": "a-long-licence-key"})
    actions.run_checks(owner, thread)
    settle()
    (pull,) = shop.pulls()
    assert (pull["draft"], "exit 0" in pull["body"]) == (False, True)
    assert all(part in shop.bot_comments(1)[0] for part in ("✅", "checks passed", "Everything"))

    for state, outcome, words in [
        ("failure", "ci_failed", "❌ **CI failed.**"),
        ("success", "completed", "✅ **Done.**"),
    ]:
        shop.call("POST", f"statuses/{pull['head']['sha']}", state=state, context="lint")
        assert settle().outcome == outcome
        assert words in shop.bot_comments(1)[0]


def test_an_issue_stays_out_of_the_repair_and_an_untested_change_is_a_draft(
    settings, shop, model, settle
):
    settings.CONFIG = settings.CONFIG.model_copy(update={"automatic_setup": True})
    makefile = base64.b64encode(b"test:\n\tno-such-runner\n").decode()
    shop.call("POST", "contents/Makefile", content=makefile)
    shop.label(shop.issue("private-wish"))
    model.will([say("I give up.")], [say("I give up.")], *change("touch new", "It is tested."))
    assert settle().outcome == "untested"
    assert ["private-wish" in str(each) for each in model.requests[:3]] == [False, False, True]
    (comment,), (pull,) = shop.bot_comments(1), shop.pulls()
    assert ("⚠️ **Not tested.**" in comment, "✅" in comment) == (True, False)
    assert (pull["draft"], "not tested: a program is missing" in pull["body"]) == (True, True)


def test_a_hold_needs_a_person_and_the_answer_outlasts_its_approval(owner, shop, model, settle):
    shop.label(shop.issue())
    model.will([shell("touch CODEOWNERS")], [say("I named the owners.")], [say("Name owners")])
    thread = settle()
    assert "✋ **Waiting for an approval to publish.**" in shop.bot_comments(1)[0]
    assert listing(owner, thread.team_id, {}).urgent == [thread]
    actions.publish(owner, thread, publication_of(thread).held)
    settle()
    assert all(part in shop.bot_comments(1)[0] for part in ("✅", "I named the owners."))


def test_the_comment_says_that_a_task_has_paused_but_not_what_it_spent(owner, shop, model, settle):
    Team.objects.update(pause_tokens=1)
    shop.label(shop.issue())
    model.will([shell("ls")], [say("All is well.")])
    thread = settle()
    (comment,) = shop.bot_comments(1)
    assert ("Paused for its spending" in comment, "tokens" in comment) == (True, False)
    decide(owner, thread, thread.questions.get().key, "once")
    settle()
    assert "All is well." in shop.bot_comments(1)[0]


def test_failed_ci_counts_after_a_colleagues_push_until_the_task_pushes(
    shop, model, opened, settle
):
    branch = publication_of(opened).branch
    theirs = shop.gitea.add_files(shop.maintainer, shop.name, {"notes": ""}, branch=branch)
    eventually(lambda: shop.pulls()[0]["head"]["sha"] == theirs)
    shop.call("POST", f"statuses/{theirs}", state="failure", context="lint")
    assert settle().outcome == "ci_failed"
    model.will(*change("touch fixed"))
    shop.comment(2, "@treadle fix it")
    assert settle().outcome == "completed"


@pytest.mark.parametrize("when", ["at work", "held"])
def test_the_comment_of_an_erased_task_promises_nothing_more(owner, shop, model, settle, when):
    def erase():
        erase_thread(owner, Thread.objects.get())

    shop.label(shop.issue())
    answer = [say("I named the owners.")]
    model.will([shell("touch CODEOWNERS")], answer if when == "held" else meanwhile(erase, answer))
    settle()
    erase()
    settle()
    (comment,) = shop.bot_comments(1)
    assert comment.endswith("-->\n\n⏹️ **The task was erased.**")


def test_half_of_a_requests_work_is_a_draft_until_it_is_finished(owner, shop, model, settle):
    def standing():
        settle()
        (pull,) = shop.pulls()
        return pull["draft"], "The agent had not finished." in pull["body"]

    Environment.objects.create(repository=shop.repository, checks="true")
    shop.label(shop.issue())
    model.will([shell("touch a")], Refusal(403, "No."), [say("Add a")], [say("That was all.")])
    actions.publish(owner, thread := settle())
    assert standing() == (True, True)
    retry_turn(owner, thread)
    assert standing() == (False, False)
