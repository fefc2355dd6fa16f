import re
from types import SimpleNamespace
from unittest.mock import Mock

from django.contrib.staticfiles import finders
from django.db import OperationalError

from tests.support.api import Api, problem
from webapp.api import access
from webapp.api.routes import team
from webapp.lib import rate_limit


def test_every_error_has_the_one_shape(api, client, member, settings, monkeypatch):
    client.force_login(member)
    assert problem(client.get("/api/v1/me")).startswith("401 unauthenticated")
    for address in ("/api/", "/api/v1/", "/api/v2/me", "/api/v1/me/", "/api/v1/tasks/7"):
        assert problem(api.client.get(address)).startswith("404 not_found")
    wrong = api.send("PUT", "tasks")
    assert (problem(wrong)[:22], wrong["Allow"]) == ("405 method_not_allowed", "GET, POST")
    for body in ("{", "[]", "[" * 5000, b"\xff"):
        assert problem(api.send("POST", "tasks", body)).startswith("400 bad_request")
    assert problem(api.send("GET", "me", Host="other.example.test")).startswith("400 bad_request")

    invalid = api.send("POST", "tasks", {"prompt": "Go", "zrd": True, "images": ["?"]})
    assert problem(invalid).startswith("422 invalid")
    assert [each["field"] for each in invalid.json()["error"]["fields"]] == ["images.0", "zrd"]

    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 100
    assert api.refused("POST", "tasks", prompt="x" * 100).startswith("413 too_large")
    monkeypatch.setattr(team, "token_of", None)
    assert api.refused("GET", "me") == "500 server_error: Treadle failed. Its log has the cause."
    full = OperationalError("could not extend file: No space left on device")
    monkeypatch.setattr(team, "token_of", Mock(side_effect=full))
    assert api.refused("GET", "me").startswith("507 disk_full: The server's disk is full")


def test_each_token_has_an_allowance_a_minute(api, member, monkeypatch):
    clock = SimpleNamespace(time=lambda: 50)
    monkeypatch.setattr(rate_limit, "time", clock)
    monkeypatch.setattr(access, "REQUESTS_A_MINUTE", 1)
    api.get("me")
    refused = api.send("GET", "me")
    assert (problem(refused)[:16], refused["Retry-After"]) == ("429 rate_limited", "10")
    Api(member).get("me")
    clock.time = lambda: 60
    api.get("me")


def test_too_many_messages_are_told_one_wait(api, start, settings, monkeypatch):
    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(time=lambda: 45.5))
    path = f"tasks/{start().pk}/messages"
    monkeypatch.setattr(settings.CONFIG, "messages_per_minute", 1)
    *_, refused = (api.send("POST", path, {"prompt": "And this"}) for _ in range(2))
    assert (problem(refused)[-18:], refused["Retry-After"]) == ("Try again in 15 s.", "15")


def test_the_docs_need_no_other_host(client, db, settings):
    page = client.get("/api/v1/docs")
    assert "default-src 'self'" in page["Content-Security-Policy"]
    parts = re.findall(r'(?:src|href)="([^"]*)"', page.text)
    assert parts
    assert all(finders.find(each.removeprefix(settings.STATIC_URL)) for each in parts)
