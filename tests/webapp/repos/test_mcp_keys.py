import json
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection

from tests.support.api import Api
from tests.support.git import commit
from webapp.repos import mcp_keys
from webapp.repos.models import McpServer
from webapp.sealing import WrongKey, derive

KEY = "sk-Zm9vYmFy0123456789abcd"
URL = f"https://mcp.test/s/{KEY}/mcp?token=plain%2Bwords&region=eu-west-1"


def stored_target():
    with connection.cursor() as cursor:
        cursor.execute("SELECT target FROM repos_mcpserver")
        return cursor.fetchone()[0]


@pytest.mark.parametrize(
    ("target", "shown"),
    [
        (URL, "https://mcp.test/s/***/mcp?token=***&region=***"),
        ("https://me:p@ss@mcp.test/mcp", "https://***@mcp.test/mcp"),
        ("https://mcp.test/0f8fad5b-d9cb-469f-a165-70867728950e", "https://mcp.test/***"),
        ("https://a1b2c3d4e5f6a7b8c9.test/v1/2025-06-18/streamable-http-endpoint", None),
        ("https://other.test#@mcp.test/", None),
        ("db --api-key abc --token='d' PASSWORD=e", "db --api-key *** --token='***' PASSWORD=***"),
        ("db postgres://me:pw@db:5432/a", "db postgres://me:***@db:5432/a"),
        ("r --header 'Authorization: Bearer abc'", "r --header 'Authorization: Bearer ***'"),
        ('db --no-auth --key="$KEY" --token $(other); uvx a@0123456789abcdef0123', None),
    ],
)
def test_keys_are_hidden_but_not_what_is_called_or_run(target, shown):
    assert McpServer(target=target).shown_target == (shown or target)


def test_a_task_masks_keys_but_not_ordinary_values():
    values = {"DB": f"postgres://me:{KEY}x@db/a", "LEVEL": "information"}
    masked = {value for _, value in McpServer(target=URL, values=values).secrets()}
    assert masked == {KEY, f"{KEY}x", "plain%2Bwords", "plain+words"}


def test_a_url_is_never_stored_or_shown_with_its_key(client, owner, repository, origin):
    boss, path = Api(owner), f"repositories/{repository.pk}"
    headers = {"Authorization": "Bearer short", "X-Id": KEY, "X-Key": "${KEY:-short}", "A": "b"}
    commit(origin, {".mcp.json": json.dumps({"web": {"url": URL, "headers": headers}})})
    [offer] = boss.get(f"{path}/mcp-offers")["items"]
    hidden = {"Authorization": "***", "X-Id": "***", "X-Key": "${KEY:-***}", "A": "b"}
    assert (offer["values"], offer["variables"]) == (hidden, {"KEY": "***"})
    saved = boss.post(f"{path}/mcp-offers/web", version=offer["version"])
    assert offer["target"] == saved["target"] == mcp_keys.shown_url(URL)
    server = McpServer.objects.get()
    assert (server.target, server.values["X-Key"]) == (URL, "short")
    assert "mcp.test" not in stored_target()
    client.force_login(owner)
    for page in ("", "mcp/offers/", f"mcp/{server.pk}/sign-in/"):
        text = client.get(f"/{path}/{page}").text
        assert ("mcp.test/s/***" in text, KEY in text, "short" in text) == (True, False, False)

    boss.ok("PUT", f"{path}/mcp-servers/web", target=saved["target"], call_seconds=5)
    assert McpServer.objects.get().target == URL
    assert "real key" in boss.refused("PUT", f"{path}/mcp-servers/copy", target=saved["target"])


def test_an_upgrade_encrypts_stored_urls_with_the_right_key_only(repository, monkeypatch):
    migration = import_module("webapp.repos.migrations.0003_seal_mcp_targets")
    repository.mcp_servers.create(name="web", target=URL)
    migration.unseal(apps, None)
    with monkeypatch.context() as patch:
        patch.setattr("webapp.sealing.instance_key", lambda: derive("another"))
        with pytest.raises(WrongKey):
            migration.seal(apps, None)
    assert stored_target() == URL
    migration.seal(apps, None)
    assert "mcp.test" not in stored_target()
    assert McpServer.objects.get().target == URL
