import pytest

from tests.support.evals import UNITTEST, plays
from webapp.environments.models import Environment
from webapp.evals.actions import start_eval
from webapp.providers.actions import save_provider


@pytest.fixture
def environment(repository):
    return Environment.objects.create(repository=repository, checks=UNITTEST)


@pytest.fixture
def begin(owner, member, repository, provider, model, environment):
    """Starts an eval as the member, of models that each run one command."""

    def start(last=1, **scripts):
        save_provider(owner, provider, [*scripts, "test-model"])
        provider.models.update(context_window=272_000, input_price=1, output_price=10)
        model.will(*[plays(**scripts)] * 100)
        return start_eval(member, repository, last, [provider.models.get(name=n) for n in scripts])

    return start
