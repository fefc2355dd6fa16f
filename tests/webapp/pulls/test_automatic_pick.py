"""Several attempts at a request from the forge, on the real Gitea."""

import base64

import pytest

from agent_worker.scripted.replies import say
from agent_worker.workspace.git import GitError
from tests.support import races
from tests.support.threads import events
from webapp.comparisons import advancing
from webapp.comparisons.actions import read_comparison
from webapp.comparisons.models import Comparison
from webapp.comparisons.periodic import compare_attempts
from webapp.environments.models import Environment
from webapp.pulls.models import Workflow
from webapp.threads import actions
from webapp.threads.models import Race, find_thread
from webapp.workers.kinds import compare as kind

pytestmark = pytest.mark.gitea


@pytest.fixture
def attempted(shop, provider, model, settle):
    """Labels issue 1, and lets the workers run its attempts and begin to compare them."""

    def run(*names):
        files = [
            {
                "operation": "create",
                "path": path,
                "content": base64.b64encode(text.encode()).decode(),
            }
            for path, text in races.FILES.items()
        ]
        shop.call("POST", "contents", files=files)
        settings = {"checks": races.UNITTEST, "check_rounds": 0}
        Environment.objects.update_or_create(repository=shop.repository, defaults=settings)
        first, *rivals = races.priced_models(provider, model, *names)
        chosen = {"model": first, "rivals": [each.pk for each in rivals]}
        Workflow.objects.update_or_create(repository=shop.repository, defaults=chosen)
        shop.label(shop.issue())
        settle()
        compare_attempts()
        return Race.objects.get()

    return run


def test_an_issue_gets_the_best_attempts_pull_request_after_a_failed_run_but_not_a_stopped_one(
    shop, attempted, owner, settle, monkeypatch
):
    race = attempted("partial", "whole", "unpaid")
    one, two, _ = race.attempts.order_by("attempt")
    actions.stop_turn(owner, Comparison.objects.get().runner)
    compare_attempts()
    stopped = read_comparison(owner, find_thread(owner, race.pk))
    assert (stopped.picked, stopped.notes[0]) == (None, advancing.STOPPED)

    def cross_run(context, author, target, real=kind._cross_run):
        if author == one:
            raise GitError("The disk is on fire.")
        return real(context, author, target)

    monkeypatch.setattr(kind, "_cross_run", cross_run)
    actions.retry_task(owner, one)
    for _ in range(3):
        settle()
        compare_attempts()
    race.refresh_from_db()
    after = read_comparison(owner, find_thread(owner, race.pk))
    assert (after.state, after.picked_by, after.notes[0]) == ("ranked", "Treadle", advancing.FAILED)
    assert any("picked this attempt. It does better" in x.text for x in events(two, "notice"))
    (pull,), (comment,) = shop.pulls(), shop.bot_comments(1)
    assert (race.picked, race.picked_by) == (2, None)
    assert pull["head"]["ref"].endswith(two.pk.hex[:8])
    assert len(shop.call("GET", "branches")) == 2
    assert "**Done.**" in comment
    assert "Treadle picked attempt 2 of 3" in comment
    assert "It does better than attempt 1 on new tests" in comment


def test_an_issue_with_no_good_attempt_is_told_so_and_gets_no_pull_request(shop, attempted, settle):
    race = attempted("idle", "breaking")
    settle()
    (comment,) = shop.bot_comments(1)
    assert (race.picked, race.outcome, shop.pulls()) == (None, "unpicked", [])
    assert "**Treadle picked no attempt, and has published nothing.**" in comment
    assert "No attempt is good enough to recommend." in comment
    assert "1. Attempt 2: It breaks 1 test" in comment
    assert "✅" not in comment


def test_a_question_on_a_pull_request_gets_one_attempts_answer(shop, provider, model, settle):
    Workflow.objects.create(repository=shop.repository, rivals=[provider.models.last().pk])
    shop.call("POST", "contents/new.py", content="", new_branch="theirs")
    shop.call("POST", "pulls", title="Theirs", head="theirs", base="main")
    shop.comment(1, "@treadle why is this file empty?")
    model.will(*[[say("It marks a package.")]] * 2)
    settle()
    compare_attempts()
    settle()
    (comment,) = shop.bot_comments(1)
    assert "this one gives the answer" in comment
    assert comment.endswith("It marks a package.")
    assert len(shop.commits("theirs")) == 1
