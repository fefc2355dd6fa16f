import pytest
from django.db import connection

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from tests.support import servers
from webapp.accounts.access import current_team
from webapp.repos.actions import attach_repository
from webapp.repos.models import Repository
from webapp.threads.actions import start_thread


def stored(column):
    with connection.cursor() as cursor:
        return cursor.execute(f"SELECT {column} FROM repos_repository").fetchone()[0]


def test_a_token_inside_the_url_is_stored_apart_and_encrypted(owner, team, git_server):
    typed = f"{git_server.url}/shop/".replace("//", f"//me:{git_server.token}@", 1)
    repository = attach_repository(owner, team, typed)
    assert (repository.url, repository.default_branch) == (f"{git_server.url}/shop", "trunk")
    assert Repository.objects.get().token == git_server.token
    assert git_server.token not in stored("token")
    assert attach_repository(owner, team, f"{git_server.url}/shop.git") == repository


def test_a_wrong_token_replaces_nothing(client, owner, team, git_server):
    repository = attach_repository(owner, team, f"{git_server.url}/shop", git_server.token)
    client.force_login(owner)
    page = client.post(f"/repositories/{repository.pk}/", {"token": "wrong"})
    assert "rejected the token" in page.text
    assert Repository.objects.get().token == git_server.token


def test_ssh_works_once_the_generated_key_is_added(
    client, owner, origin, provider, model, work, tmp_path
):
    client.force_login(owner)
    with servers.sshd(tmp_path) as (url, authorized):
        page = client.post("/repositories/new/", {"address": f"{url}{origin}"}, follow=True)
        repository = Repository.objects.get()
        assert repository.ssh_public_key in page.text
        assert "PRIVATE KEY" not in page.text + stored("ssh_private_key")
        check = f"/repositories/{repository.pk}/check/"
        assert "does not accept" in client.post(check, follow=True).text

        authorized.write_text(repository.ssh_public_key)
        assert "Treadle can read" in client.post(check, follow=True).text
        model.will([shell("cat greet.py")], [say("Done.")])
        work(start_thread(owner, Repository.objects.get(), provider.models.first(), "Read"))
    assert "hello" in model.outputs()[0]


def test_only_an_instance_admin_attaches_a_local_path(outsider, origin):
    with pytest.raises(TreadleError, match="instance admin"):
        attach_repository(outsider, current_team(outsider), str(origin))


def test_a_path_that_is_no_repository_is_explained(owner, team, origin, settings):
    (origin / "src").mkdir()
    for path, words in [
        (origin / "gone", "There is no folder"),
        (origin / "src", f"attach {origin}"),
        (settings.CONFIG.home / "workspaces/x", "an agent can write"),
    ]:
        with pytest.raises(TreadleError, match=words):
            attach_repository(owner, team, str(path))
    assert not Repository.objects.exists()


def test_a_ticked_toolchain_reaches_the_sandbox(
    client, owner, repository, model, start, work, tmp_path, monkeypatch
):
    (tmp_path / ".pyenv/shims").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    client.force_login(owner)
    client.post(f"/repositories/{repository.pk}/", {"toolchains": ["pyenv"]})
    model.will([shell("ls $PYENV_ROOT")], [say("Done.")])
    work(start())
    assert model.outputs()[0].endswith("shims\n")
