import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.api import Api
from tests.support.forge import Shop
from tests.support.gitea import SCOPES
from webapp.forges.actions import connect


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


def test_a_longer_list_of_repositories_takes_no_more_queries(
    admin, team, django_assert_max_num_queries
):
    boss = Api(admin)
    team.repositories.create(name="shop", url="https://git.example.test/us/shop.git")
    boss.get("me")  # A token's first use is recorded.
    with CaptureQueriesContext(connection) as for_one:
        boss.get("repositories")
    limit = len(for_one)
    team.repositories.create(name="twin", url="git@git.example.test:us/shop.git", zdr=True)
    for name in "abc":
        team.repositories.create(name=name, url=f"https://git.example.test/us/{name}.git")
    with django_assert_max_num_queries(limit):
        items = boss.get("repositories")["items"]
    assert [each["zdr"] for each in items] == [True, True, False, False, False]


def test_a_token_learns_who_it_is_and_its_models(api, provider):
    assert (api.get("me")["role"], api.get("me")["scope"]) == ("member", "write")
    first = api.get("models?limit=1")
    second = api.get(f"models?cursor={first['next']}")
    names = [each["name"] for each in first["items"] + second["items"]]
    assert (names, second["next"]) == (["test-model", "other-model"], None)


def test_an_mcp_server_is_saved_replaced_and_removed(admin, repository):
    boss, path = Api(admin), f"repositories/{repository.pk}/mcp-servers"
    boss.ok("PUT", f"{path}/time", target="old", values={"OLD": "1"})
    saved = boss.ok("PUT", f"{path}/time", target="mcp-server-time", values={"KEY": "s3cret"})
    assert saved["values"] == ["KEY"]
    assert boss.get(path)["items"] == [saved]
    assert repository.mcp_servers.get().config().values == {"KEY": "s3cret"}
    assert "call_seconds" in boss.refused("PUT", f"{path}/time", target="x", call_seconds=0)
    assert "values.A" in boss.refused("PUT", f"{path}/time", target="x", values={"A": "1\nB: 2"})
    assert "name" in boss.refused("PUT", f"{path}/{'x' * 31}", target="x")
    assert boss.send("DELETE", f"{path}/time").status_code == 204
    assert boss.get(path)["items"] == []


def test_off_a_forge_only_protected_paths_can_be_set(admin, repository):
    boss, path = Api(admin), f"repositories/{repository.pk}"
    before = boss.get(f"{path}/publishing")
    boss.ok("PATCH", f"{path}/publishing", protected_paths=" deploy/\r\n\r\n*.tf")
    assert boss.get(f"{path}/publishing") == before | {"protected_paths": "deploy/\n*.tf"}
    assert "connected forge" in boss.refused("PATCH", f"{path}/publishing", label="go")
    assert "not attached through" in boss.refused("GET", f"{path}/issues")


@pytest.mark.gitea
def test_a_repository_is_attached_through_a_forge(owner, team, admin, provider, gitea):
    shop, boss = Shop(gitea, gitea.regular("bot", SCOPES)), Api(admin)
    connect(owner, team, kind="gitea", url=gitea.url, token=shop.bot.token)
    (forge,) = boss.get("forges")["items"]
    made = boss.post("repositories", forge=forge["id"], address=f"{gitea.url}/{shop.name}.git")
    assert (made["name"], made["on_forge"]) == (shop.name, True)
    path, number = f"repositories/{made['id']}", shop.issue()
    assert [each["number"] for each in boss.get(f"{path}/issues")["items"]] == [number]

    path += "/publishing"
    boss.ok("PATCH", path, model="other-model", publish_issues=False, review_pulls=True)
    kept = boss.ok("PATCH", path, label="go")
    assert (kept["model"]["name"], kept["publish_issues"]) == ("other-model", False)
    assert kept["review_pulls"]
    assert "poll_seconds" in boss.refused("PATCH", path, poll_seconds=1)
    boss.ok("PATCH", path, model=None)
    assert boss.get(path) == kept | {"model": None, "label": "go"}
