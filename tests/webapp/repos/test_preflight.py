from agent_worker.workspace import preflight
from tests.support.git import git, make_repository
from tests.support.lfs import commit_lfs
from tests.support.submodules import head, pin
from webapp.repos.actions import attach_repository
from webapp.repos.models import Repository


def test_attaching_and_checking_report_what_a_task_will_meet(client, owner, origin, git_server):
    commit_lfs(origin, {"a.bin": b"a" * 2048, "b.bin": b"b" * 1024})
    pin(origin, "itself", "../shop", head(origin))
    pin(origin, "gone", "../nowhere", head(origin))
    refs = git(origin, "for-each-ref")
    client.force_login(owner)
    given = {"address": f"{git_server.url}/shop", "token": git_server.token}
    page = client.post("/repositories/new/", given, follow=True)
    assert "A submodule is out of reach. gone:" in page.text
    repository = Repository.objects.get()
    found = dict(repository.preflight)
    assert found["Default branch"] == "trunk"
    assert "bytes in 6 files" in found["Size"]
    assert found["LFS"] == "3.0 KB in 2 files"
    assert found["Submodules"] == "gone, itself"
    assert found["Out of reach"].startswith("gone: There is no git repository")
    assert found["Push rights"].startswith("No")

    git(origin, "config", "http.receivepack", "true")
    page = client.post(f"/repositories/{repository.pk}/check/", follow=True)
    assert "Yes, by a dry run" in page.text
    assert git(origin, "for-each-ref") == refs


def test_an_empty_repository_is_said_to_be(owner, team, tmp_path):
    repository = attach_repository(owner, team, str(make_repository(tmp_path / "empty", {})))
    assert dict(repository.preflight)["Size"].startswith("Empty")


def test_a_preflight_that_runs_out_of_time_still_attaches(owner, team, origin, monkeypatch):
    monkeypatch.setattr(preflight, "SECONDS", 0)
    repository = attach_repository(owner, team, str(origin))
    assert repository.ready
    assert "Unfinished" in dict(repository.preflight)
