import pytest

from webapp.pulls.intent import asks_for_fix, is_about_ci, review_focus
from webapp.pulls.markdown import mention_of

TREADLE = mention_of(["treadle"])


@pytest.mark.parametrize(
    "comment",
    [
        "@treadle review",
        "@Treadle Review.",
        "@treadle, please review this PR 🙏",
        "Hey @treadle can you review this?",
        "@treadle /review",
        "@treadle **review**",
        "@treadle\r\nreview pls",
        "@treadle re-review",
        "@treadle could you do a code review, thanks!",
        "@treadle PTAL",
        "@treadle @ann review again",
        "I moved the parser. Please review, @treadle",
        "Ready for review @treadle, thanks",
    ],
)
def test_a_plain_request_for_a_review(comment):
    assert review_focus(comment, TREADLE) == ""


@pytest.mark.parametrize(
    "words",
    [
        "review for security problems",
        "review the fix",
        "review this, but don't fix anything",
        "review the add and remove functions",
        "review it and add a comment where it is unclear",
        "review. Make sure that errors are handled",
        "review `parse_date` and its callers",
    ],
)
def test_a_request_for_a_review_keeps_what_to_look_at(words):
    assert review_focus(f"@treadle {words}", TREADLE) == words


@pytest.mark.parametrize(
    "comment",
    [
        "@treadle review the naming and fix it",
        "@treadle review this, then update the docs",
        "@treadle please review & fix",
        "@treadle address the review",
        "@treadle review comments are in",
        "@treadle reviewer names are wrong",
        "@treadle-two review",
        "> @treadle review\n\nWhy did nothing happen?",
        "Type `@treadle review`",
    ],
)
def test_other_comments_ask_for_no_review(comment):
    assert review_focus(comment, TREADLE) is None


def test_only_an_order_to_treadle_asks_for_a_fix():
    orders = ["@treadle fix it", "Good catch! @treadle can you apply this?", "Fix it, @treadle"]
    others = ["fix it", "@treadle how would you fix it?", "@treadle don't fix it", "@treadle fixed"]
    assert [each for each in orders + others if asks_for_fix(each, TREADLE)] == orders


def test_the_ways_to_say_that_ci_has_failed():
    about = ["fix CI", "fix the failing tests", "why is CI red?", "the build is still broken"]
    others = ["fix it and add a test", "add a CI job", "fix the checkout page"]
    assert [each for each in about + others if is_about_ci(f"@treadle {each}")] == about
