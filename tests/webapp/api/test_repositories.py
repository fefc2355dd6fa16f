from tests.support.api import Api


def test_a_repository_is_attached_configured_and_detached(owner, admin, api, viewer, origin):
    boss = Api(admin)
    assert "instance admin" in boss.refused("POST", "repositories", address=str(origin))
    made = Api(owner).post("repositories", address=str(origin))
    path = f"repositories/{made['id']}"
    assert (made["name"], made["default_branch"], made["ready"]) == ("shop", "trunk", True)

    boss.ok("PATCH", path, instructions="Be brief", limited=True, members=["Viewer@example.test"])
    changed = boss.ok("PATCH", path, zdr=True)
    assert (changed["instructions"], changed["members"]) == ("Be brief", [viewer.email])
    assert (changed["limited"], changed["zdr"]) == (True, True)
    assert "Nobody" in boss.refused("PATCH", path, instructions="", members=["x@example.test"])
    assert boss.post(f"{path}/check") == changed

    assert api.get("repositories")["items"] == []
    assert api.refused("GET", path).startswith("404")
    (seen,) = Api(viewer).get("repositories")["items"]
    assert seen["instructions"] is seen["members"] is None

    assert boss.send("DELETE", path).status_code == 204
    assert boss.get("repositories")["items"] == []


def test_a_token_learns_who_it_is_and_its_models(api, provider):
    assert (api.get("me")["role"], api.get("me")["scope"]) == ("member", "write")
    first = api.get("models?limit=1")
    second = api.get(f"models?cursor={first['next']}")
    names = [each["name"] for each in first["items"] + second["items"]]
    assert (names, second["next"]) == (["test-model", "other-model"], None)
