from decimal import Decimal

from tests.support.attempts import end
from webapp.threads import actions, estimates
from webapp.threads.models import Status


def test_an_estimate_names_its_basis_or_says_that_it_has_none(owner, start, provider, repository):
    def ran(thread, tokens, status=Status.COMPLETED):
        counts = {"input_tokens": tokens, "cached_tokens": 0, "output_tokens": 0}
        turn = thread.turns.order_by("pk").last()
        turn.steps.create(model=thread.model, window=1, length=1, seconds=1, cost=0, **counts)
        end(thread, status)
        return thread

    def described(*names):
        models = [provider.models.get(name=name) for name in names]
        return estimates.describe(estimates.estimate_all(models, repository))

    provider.models.filter(name="test-model").update(input_price=2, output_price=Decimal(8))
    ran(start(), 1_000_000), ran(start(), 2_000_000), ran(start(), 90_000_000, Status.FAILED)
    assert described("test-model", "other-model") == [
        "2 attempts, each paid for. The total is unknown.",
        "test-model: unknown, as too few tasks have run so far.",
        "other-model: unknown, as it has no prices.",
    ]
    followed_up = ran(start(), 3_000_000)
    actions.send_message(owner, followed_up, "More")
    ran(followed_up, 90_000_000)
    assert "The total is unknown" in described("test-model", "other-model")[0]
    provider.models.filter(name="other-model").update(input_price=1, output_price=1)
    assert described("test-model", "other-model", "test-model") == [
        "3 attempts, each paid for. In all, about $10.00.",
        "test-model, each of 2: about $4.00 (mostly $2.40 to $5.60), going by 3 of its tasks in "
        "this repository.",
        "other-model: about $2.00 (mostly $1.20 to $2.80), going by 3 tasks of any model in this "
        "repository.",
    ]
