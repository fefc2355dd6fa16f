import pytest

from agent_worker.errors import TreadleError
from agent_worker.workspace.remote import Remote
from tests.support import servers
from webapp.accounts.access import current_team
from webapp.accounts.models import Role
from webapp.repos.actions import attach_repository, detach_repository, inspect_repository


@pytest.fixture
def attach(outsider):
    """As a team's admin who is no instance admin."""
    return lambda *given: attach_repository(outsider, current_team(outsider), *given)


def test_a_private_address_is_refused_until_it_is_listed(
    attach, git_server, list_as_private, check_out, monkeypatch
):
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(TreadleError, match=r"private address.*TREADLE_PRIVATE_HOSTS"):
        attach(f"{git_server.url}/shop", git_server.token)
    assert not git_server.passwords
    list_as_private(git_server.url)
    assert "hello" in check_out(attach(f"{git_server.url}/shop", git_server.token)).bash("cat *.py")


def test_a_redirect_to_a_private_address_is_refused(attach, git_server, list_as_private):
    requests = []
    list_as_private(git_server.url)
    with servers.http_server(lambda handler: requests.append(handler.path) or b"") as elsewhere:
        git_server.redirect_to = f"http://{elsewhere}"
        with pytest.raises(TreadleError, match=f"private address.*{elsewhere}"):
            attach(f"{git_server.url}/shop")
    assert not requests


def test_ssh_to_a_private_address_is_refused_until_it_is_listed(
    attach, outsider, origin, tmp_path, list_as_private
):
    with servers.sshd(tmp_path) as (url, authorized):
        with pytest.raises(TreadleError, match="private address"):
            attach(f"{url}{origin}")
        list_as_private(url)
        repository = attach(f"{url}{origin}")
        authorized.write_text(repository.ssh_public_key)
        inspect_repository(outsider, repository)
    assert repository.ready


def test_an_instance_admins_trust_ends_when_the_repository_is_detached(
    owner, team, member, git_server
):
    team.memberships.filter(user=member).update(role=Role.ADMIN)
    given = (team, f"{git_server.url}/shop", git_server.token)
    repository = attach_repository(owner, *given)
    assert attach_repository(member, *given).trusted
    detach_repository(member, repository)
    with pytest.raises(TreadleError, match="private address"):
        attach_repository(member, *given)


def test_a_remote_is_guarded_unless_it_is_said_to_be_trusted(git_server, tmp_path):
    with pytest.raises(TreadleError, match="private address"):
        Remote(f"{git_server.url}/shop", tmp_path / "known_hosts").listing()
