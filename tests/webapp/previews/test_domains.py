from uuid import uuid4

import pytest
from django.core.exceptions import ImproperlyConfigured

from webapp.lib.preview_domain import read_domain
from webapp.previews.addresses import Target, local_path, origin_of, target_of

PUBLIC = "https://treadle.example.co.uk"


@pytest.mark.parametrize(
    "typed", ["*.Previews.co.uk", "https://*.previews.co.uk/", '".previews.co.uk."']
)
def test_a_domain_is_read_as_people_type_it(typed):
    assert read_domain(typed, PUBLIC, "") == "previews.co.uk"


@pytest.mark.parametrize(
    ("typed", "public_url", "allowed_hosts", "cause"),
    [
        ("preview.example.co.uk", PUBLIC, "", "same site as treadle.example.co.uk"),
        ("treadle.example.co.uk", PUBLIC, "", "same site"),
        ("preview.corp.internal", "https://treadle.corp.internal", "", "same site"),
        ("p.example.net", PUBLIC, "old.example.net", "same site as old.example.net"),
        ("example.net", PUBLIC, ".net", "same site"),
        ("example.net", PUBLIC, "*", "TREADLE_ALLOWED_HOSTS"),
        ("example.net", "http://treadle.example.com", "", "HTTPS"),
        ("example.net", "", "", "HTTPS"),
        ("localhost", PUBLIC, "", "own machine"),
        ("example.net:8443", PUBLIC, "", "no port"),
        ("10.0.0.1", PUBLIC, "", "Give a domain"),
        ("*", PUBLIC, "", "Give a domain"),
    ],
)
def test_an_unsafe_domain_is_refused(typed, public_url, allowed_hosts, cause):
    with pytest.raises(ImproperlyConfigured, match=cause):
        read_domain(typed, public_url, allowed_hosts)


def test_a_team_is_told_what_to_set_and_then_gets_its_domain(
    client, owner, start, settings, monkeypatch
):
    settings.PUBLIC_URL, thread = PUBLIC, start()
    client.force_login(owner)
    for page in ("previews/", "previews/5173/"):
        assert b"TREADLE_PREVIEW_DOMAIN" in client.get(f"/tasks/{thread.pk}/{page}").content

    monkeypatch.setattr(settings.CONFIG, "preview_domain", "example.net")
    target = Target(uuid4(), 5173)
    host = f"5173-{target.thread_id.hex}.example.net"
    assert origin_of(target, PUBLIC) == origin_of(target, f"{PUBLIC}:443") == f"https://{host}"
    assert target_of(host.upper()) == target_of(f"{host}.:8443") == target
    assert [target_of(each) for each in (f"{host}.org", f"a.{host}", "example.net")] == [None] * 3


@pytest.mark.parametrize(
    "typed", ["a?b", " /a?b ", "http://localhost:5173/a?b", "localhost:80/a?b"]
)
def test_a_path_is_read_as_people_type_it(typed):
    assert local_path(typed) == "/a?b"
