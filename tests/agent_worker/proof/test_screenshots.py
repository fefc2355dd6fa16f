import pytest

from agent_worker.proof.screenshots import Shot, Side, compare

OLD, NEW, LONG = Shot(image="old"), Shot(image="new"), Shot(image="top", is_cut=True)
BLANK, SIGN_IN = Shot(image="blank", is_loading=True), Shot(image="form", redirected_to="/login")
BROKEN = Shot(image="old", status=500, error="It answered HTTP 500.")


@pytest.mark.parametrize(
    ("before", "after", "headline"),
    [
        (OLD, OLD, "No visible change: 1 page looks the same."),
        (
            LONG,
            LONG,
            "No visible change: 1 page looks the same. Only the top of a long page is compared.",
        ),
        (
            SIGN_IN,
            SIGN_IN,
            "No visible change: 1 page looks the same. "
            "Of a page that redirects, only its destination is compared.",
        ),
        (BLANK, BLANK, "1 page could not be compared."),
        (OLD, NEW, "1 page looks different."),
        (BROKEN, BROKEN, "1 page gives an error."),
        (BROKEN, OLD, "1 page looks different."),
        (Shot(withheld="A secret."), Shot(withheld="A secret."), "1 page could not be compared."),
        (None, NEW, "1 page could not be compared. On the base: No server."),
        (OLD, None, "No screenshots. No server."),
    ],
)
def test_the_headline_claims_only_what_was_seen(before, after, headline):
    sides = (Side(shots={"/": s}) if s else Side(problem="No server.") for s in (before, after))
    assert compare("a" * 40, "b" * 40, *sides).headline == headline
