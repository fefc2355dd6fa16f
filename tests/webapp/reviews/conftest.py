import pytest

from tests.support.code_review import PRICES
from tests.support.git import make_repository
from tests.support.threads import finished
from webapp.reviews.actions import review_pull


@pytest.fixture
def origin(tmp_path):
    files = {"prices.py": PRICES, "AGENTS.md": "Money is in cents.\n"}
    return make_repository(tmp_path / "remotes" / "shop", files)


@pytest.fixture
def review(owner, repository, provider):
    """Reviews a pull request to the end, and returns the review's thread."""
    return lambda pull, request="": finished(review_pull(owner, repository, pull, request).thread)
