from uuid import uuid4

import pytest

from webapp.previews import cookies
from webapp.previews.addresses import Target
from webapp.previews.passes import COOKIE, Pass

GRANTED = Pass(Target(uuid4(), 5173), "session", "https://treadle.example.com", in_pane=False)


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        ("", "sid=planted; theme=dark; __Host-own=1; sid=a=b; sid=deep"),
        ("example-previews.net", "__Host-own=1; sid=a=b; sid=deep"),
    ],
)
def test_an_app_gets_no_cookie_that_another_preview_can_have_set(
    settings, monkeypatch, domain, expected
):
    monkeypatch.setattr(settings.CONFIG, "preview_domain", domain)
    set_by_app = ["sid = a=b; Max-Age=60; Domain=example-previews.net", "sid=deep; Path=/admin"]
    lines = [each for line in set_by_app for each in cookies.for_browser(line, GRANTED)]
    pairs = [line.partition(";")[0] for line in lines]
    sent = "; ".join([f"{COOKIE}=pass; sid=planted; theme=dark; __Host-own=1", *pairs])

    assert cookies.for_app([("cookie", sent)]) == expected
    hashes = {pair.partition("=")[0] for pair in pairs if pair.startswith(COOKIE)}
    assert len(hashes) == (2 if domain else 0)
    assert sum("Max-Age=60" in line for line in lines) == (2 if domain else 1)
