from types import SimpleNamespace

import pytest

from webapp.lib import rate_limit


@pytest.mark.parametrize("shared", [False, True])
def test_each_key_is_counted_afresh_in_each_minute(team, monkeypatch, shared):
    for now in (60, 120):
        monkeypatch.setattr(rate_limit, "time", SimpleNamespace(time=lambda now=now: now))
        for key in ("one", "other"):
            allowed = [rate_limit.allow(key, 11, shared=shared) for _ in range(13)]
            assert allowed == [True] * 11 + [False] * 2
