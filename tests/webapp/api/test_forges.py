from webapp.forges.models import Connection, Identity


def test_a_forge_is_connected_changed_and_removed(root, github, list_as_private):
    bot = github.user("bot")
    names = sorted(github.repository(bot, {}) for _ in range(2))
    new = {"kind": "github", "url": github.url, "token": bot.token, "is_personal": True}
    assert "private address" in root.refused("POST", "forges", **new)
    assert not github.requests
    list_as_private(github.url)
    assert "app_id" in root.refused("POST", "forges", **new, app_id="1")
    made = root.post("forges", **new, unlinked_run_as_bot=True)
    path = f"forges/{made['id']}"
    assert (made["account"], made["handle"], made["unlinked_run_as_bot"]) == (
        "bot",
        "treadle",
        True,
    )
    assert not Identity.objects.exists()

    assert root.ok("PATCH", path, handle="@helper") == made | {"handle": "helper"}
    assert "url" in root.refused("PATCH", path, url=github.url)
    for token in ("", "ghp_wrong"):
        assert root.refused("PATCH", path, token=token).startswith("422")
    github.scopes = "repo"
    assert root.post(f"{path}/test")["missing_rights"] != made["missing_rights"]

    first = root.get(f"{path}/repositories?limit=1")
    second = root.get(f"{path}/repositories?limit=1&cursor={first['next']}")
    assert [each["name"] for each in first["items"] + second["items"]] == names
    assert second["next"] is None

    public = root.post(f"{path}/signing/key")["signing_public_key"]
    assert "`replaces`" in root.refused("POST", f"{path}/signing/key")
    assert "does not list" in root.refused("PUT", f"{path}/signing", enabled=True)
    stored, shown = Connection.objects.get(), root.send("GET", "forges").text
    assert (stored.token, stored.signing_public_key) == (bot.token, public)
    assert not any(secret[-30:] in shown for _, secret in stored.secrets())
    assert root.send("DELETE", path).status_code == 204
    assert not Connection.objects.exists()
