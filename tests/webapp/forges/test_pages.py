import pytest
from django.urls import reverse

from tests.support.github_state import Refusal
from webapp.accounts.models import AuditEntry
from webapp.accounts.signals import address_proven
from webapp.forges.actions import connect, edit_connection
from webapp.forges.models import Connection
from webapp.repos.actions.picking import attach_from_forge

OPTIONS = {"handle": "@Helper", "unlinked_run_as_bot": "False"}


@pytest.fixture
def alice(github):
    return github.user("alice")


@pytest.fixture
def connection(owner, team, github, alice):
    return connect(owner, team, kind="github", url=github.url, token=alice.token)


@pytest.fixture
def admin(client, owner):
    client.force_login(owner)
    return client


def test_connecting_tests_the_token_and_links_its_owner(admin, owner, github, alice):
    page = reverse("forge_new", args=["github"])
    fields = OPTIONS | {"url": f" {github.url}/alice/shop/pull/3 ", "is_personal": "on"}
    refused = admin.post(page, fields | {"token": "ghp_wrong"}).text
    assert "rejects Treadle&#x27;s credential" in refused
    assert "ghp_wrong" not in refused
    assert not Connection.objects.exists()

    reply = admin.post(page, fields | {"token": f"Bearer {alice.token}\n"}, follow=True)
    assert "Give alice write access" in reply.text
    made = Connection.objects.get()
    assert (made.url, made.handle, made.account_id) == (github.url, "Helper", alice.id)
    assert (made.is_personal, made.unlinked_run_as_bot) == (True, False)
    assert (made.identities.get().user, made.identities.get().person_id) == (owner, alice.id)
    assert alice.token not in str(AuditEntry.objects.get(action="forge.connected").details)
    assert "already connected" in admin.post(page, fields | {"token": alice.token}).text

    address_proven.send(type(owner), user=owner)
    assert not made.identities.exists()


def test_an_app_connects_with_a_key_that_lost_its_line_breaks(admin, github, alice):
    app, page = github.app(), reverse("forge_new", args=["github-app"])
    fields = OPTIONS | {"url": github.url, "app_id": app.id, "token": " ".join(app.key.split())}
    refused = admin.post(page, fields).text
    assert "not installed anywhere" in refused
    assert "PRIVATE KEY" not in refused
    name = github.repository(alice, {})
    github.install(app, name)
    assert f"Attach {name}" in admin.post(page, fields, follow=True).text
    assert Connection.objects.get().account_login == "treadle[bot]"


def test_editing_keeps_the_token_and_the_address(admin, connection, github, alice):
    page = reverse("forge", args=[connection.pk])
    shown = admin.get(page).text
    assert connection.hook_secret in shown
    assert f"http://testserver/hooks/{connection.hook_name}/" in shown
    assert alice.token not in shown
    fields = OPTIONS | {"unlinked_run_as_bot": "True", "is_personal": "on", "url": "elsewhere"}
    assert "@Helper" in admin.post(page, fields, follow=True).text
    connection.refresh_from_db()
    assert (connection.url, connection.token) == (github.url, alice.token)
    assert connection.unlinked_run_as_bot
    # Ticking the box is no proof of holding the account.
    assert not connection.identities.exists()

    bob = github.user("bob")
    admin.post(page, fields | {"token": bob.token})
    assert Connection.objects.get().account_login == connection.identities.get().login == "bob"


def test_picking_says_whether_treadle_polls(admin, connection, github, alice, settings):
    own = github.repository(alice, {"a": ""})
    others = github.repository(github.user("bob"), {"a": ""}, {alice: "write"})

    def pick(name):
        page = reverse("forge_attach", args=[connection.pk])
        return admin.post(page, {"name": name}, follow=True).text

    assert "Treadle polls it. TREADLE_PUBLIC_URL is not set" in pick(own)
    settings.PUBLIC_URL = "https://treadle.example.test"
    assert "Its webhook is registered" in pick(own)
    (hook,) = github.repos[own].hooks
    assert hook["config"]["url"] == f"{settings.PUBLIC_URL}/hooks/{connection.hook_name}/"
    assert "Treadle polls it. Treadle&#x27;s account may not manage" in pick(others)
    assert "is not a repository name" in pick("../../user")
    assert dict(connection.repositories.values_list("name", "has_hook")) == {
        own: True,
        others: False,
    }
    assert "Pick from a list" in admin.get(reverse("repository_new")).text

    github.refusals.append(Refusal(502, "Down"))
    assert "is failing" in admin.get(reverse("forge_pick", args=[connection.pk])).text


def test_removing_forgets_the_credential_and_detaches(admin, owner, connection, github, alice):
    repository = attach_from_forge(owner, connection, github.repository(alice, {"a": ""}))
    admin.post(reverse("forge_remove", args=[connection.pk]))
    repository.refresh_from_db()
    assert (repository.detached, repository.connection) == (True, None)
    assert repository.remote().token == ""
    assert not Connection.objects.exists()
    assert AuditEntry.objects.filter(action="forge.removed", actor=owner).exists()


def test_only_the_team_s_admins_get_in(client, connection, member, outsider):
    for user, status in ((member, 403), (outsider, 404)):
        client.force_login(user)
        for name in ("forge", "forge_pick"):
            assert client.get(reverse(name, args=[connection.pk])).status_code == status
        for name in ("forge", "forge_attach", "forge_remove"):
            assert client.post(reverse(name, args=[connection.pk])).status_code == status
    client.force_login(member)
    assert client.post(reverse("forge_new", args=["gitea"])).status_code == 403


def test_an_edit_leaves_what_another_admin_has_changed_meanwhile(owner, connection):
    Connection.objects.update(signs_commits=True)
    edit_connection(owner, connection, handle="helper", unlinked_run_as_bot=False)
    assert Connection.objects.values_list("handle", "signs_commits").get() == ("helper", True)
