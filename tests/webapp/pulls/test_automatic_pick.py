"""A labelled issue with several attempts, on the real Gitea."""

import base64

import pytest

from tests.support import races
from webapp.comparisons.periodic import compare_attempts
from webapp.environments.models import Environment
from webapp.pulls.models import Workflow
from webapp.threads.models import Race

pytestmark = pytest.mark.gitea


@pytest.fixture
def attempted(shop, provider, model, settle):
    """Labels issue 1, and lets the workers do all that follows from it."""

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
        for _ in range(3):
            settle()
            compare_attempts()
        return Race.objects.get()

    return run


def test_an_issue_ends_with_one_pull_request_from_the_best_attempt(shop, attempted):
    race = attempted("partial", "whole", "idle")
    (pull,), (comment,) = shop.pulls(), shop.bot_comments(1)
    assert (race.picked, race.picked_by) == (2, None)
    assert pull["head"]["ref"].endswith(race.attempts.get(attempt=2).pk.hex[:8])
    assert len(shop.call("GET", "branches")) == 2
    assert "**Done.**" in comment
    assert "Treadle picked attempt 2 of 3" in comment
    assert "It does better than attempt 1 on new tests" in comment


def test_an_issue_with_no_good_attempt_is_told_so_and_gets_no_pull_request(shop, attempted):
    race = attempted("idle", "breaking")
    (comment,) = shop.bot_comments(1)
    assert (race.picked, race.outcome, shop.pulls()) == (None, "unpicked", [])
    assert "**Treadle picked no attempt, and has published nothing.**" in comment
    assert "No attempt is good enough to recommend." in comment
    assert "1. Attempt 2: It breaks 1 test" in comment
    assert "✅" not in comment
