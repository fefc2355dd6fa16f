"""Creating a GitHub App from Treadle, and the rights that a connection lacks."""

from datetime import timedelta
from urllib.parse import urlencode

import pytest
from django.test import Client
from django.urls import reverse

from agent_worker.errors import TreadleError
from tests.support import github_apps
from tests.support.api import Api
from tests.support.gitea import SCOPES
from tests.support.github_state import Refusal
from webapp.accounts.models import AuditEntry, Role, Team
from webapp.cli import doctor
from webapp.forges import manifest
from webapp.forges.actions import connect
from webapp.forges.cleaning import clean_organisation
from webapp.forges.github import GitHub
from webapp.forges.models import Connection


@pytest.fixture
def admin(client, owner):
    client.force_login(owner)
    return client


@pytest.fixture
def leave(admin, github):
    """Goes to GitHub and confirms the App. Returns our page, and the address to come back to."""

    def run(**fields):
        page = admin.post(reverse("forge_app_new"), {"url": github.url} | fields)
        form = urlencode({"manifest": page.context["manifest"]})
        return page, github_apps.register(github, page.context["target"], form)

    return run


def test_an_app_is_created_installed_and_never_shows_its_secrets(admin, github, leave, settings):
    settings.PUBLIC_URL = "https://treadle.example.test"
    name = github.repository(github.user("acme"), {})
    page, back = leave(organisation=f"{github.url}/orgs/acme/people")
    assert page.context["target"].startswith(f"{github.url}/organizations/acme/settings/apps/new?")
    assert f"form-action 'self' {github.url}" in page["Content-Security-Policy"]
    assert github.url not in admin.get(reverse("forge_app_new"))["Content-Security-Policy"]

    shown = admin.get(back).text + admin.get(back).text  # The second is a reload.
    made, (app,) = Connection.objects.get(), github.apps.values()
    assert f"{github.url}/github-apps/treadle-acme/installations/new" in shown
    assert (made.token, made.hook_secret) == (app.key, app.hook["secret"])
    assert (app.hook["url"], app.events) == (
        settings.PUBLIC_URL + made.hook_path,
        GitHub.HOOK_EVENTS,
    )
    early = admin.get(app.manifest["setup_url"], follow=True).text
    assert "Install it on GitHub</a>" in early
    assert "The App is not installed yet." in admin.get(reverse("settings")).text

    setup = github_apps.install_everywhere(github, "/github-apps/treadle-acme/installations/new")
    assert f"Attach {name}" in admin.get(setup, follow=True).text
    made.refresh_from_db()
    assert (made.account_id, made.missing_rights, made.signs_commits) == (app.account.id, [], True)
    shown += early + admin.get(reverse("forge", args=[made.pk])).text
    shown += str(list(AuditEntry.objects.values()))
    assert made.hook_secret not in shown
    assert "PRIVATE KEY" not in shown


def test_the_way_back_works_only_for_its_session_and_team(admin, owner, team, leave, monkeypatch):
    (_, back), (_, second_tab) = leave(), leave()
    elsewhere = Client()
    elsewhere.force_login(owner)
    assert "did not start it in this sign-in" in elsewhere.get(back).text
    assert admin.get(back.replace("state=", "state=x")).status_code == 400
    other = Team.objects.create(name="Other")
    other.memberships.create(user=owner, role=Role.ADMIN)
    type(owner).objects.update(last_team=other)
    assert "another team" in admin.get(back).text
    type(owner).objects.update(last_team=team)
    with monkeypatch.context() as later:
        later.setattr(manifest, "STATE_LIFE", timedelta(seconds=-1))
        assert "has expired" in admin.get(back).text
    assert not Connection.objects.exists()
    assert [admin.get(each).status_code for each in (second_tab, back)] == [200, 200]
    assert team.connections.count() == 2


def test_a_code_outlives_an_outage_but_not_its_use(admin, github, leave):
    _, back = leave()
    (code,) = github.codes
    github.refusals.append(Refusal(403, "Not now"))
    refused = admin.get(back).context["problem"]
    assert "Reload this page" in refused
    assert code not in refused
    assert admin.get(back).status_code == 200
    Connection.objects.all().delete()
    assert "works once and for an hour" in admin.get(back).text
    assert "sent no code" in admin.get(back.replace(code, "../user")).text


@pytest.mark.parametrize(
    ("public", "has_hook"),
    [
        ("", False),
        ("http://localhost:8000", False),
        ("https://10.0.0.5", False),
        ("https://treadle.example.test", True),
    ],
)
def test_a_webhook_is_asked_for_only_where_github_can_call(team, settings, public, has_hook):
    settings.PUBLIC_URL = public
    asked = manifest.manifest_for(Connection(team=team, url="https://github.com"), "http://x", "")
    assert ("hook_attributes" in asked, "default_events" in asked) == (has_hook, has_hook)


def test_an_organisation_is_read_as_people_type_it():
    for typed in (" @acme ", "github.com/acme/shop", "https://github.com/organizations/acme/"):
        assert clean_organisation(typed) == "acme"
    with pytest.raises(TreadleError, match="organisation's name"):
        clean_organisation("Acme Inc.")


def test_missing_rights_show_wherever_connections_do(admin, owner, team, github):
    ann, app = github.user("ann"), github.app()
    github.install(app, github.repository(ann, {}))
    app.permissions["statuses"] = "read"
    made = connect(owner, team, kind="github-app", url=github.url, token=app.key, app_id=app.id)
    pages = [reverse(name, args=[made.pk]) for name in ("forge", "forge_pick")]
    for page in (*pages, reverse("settings")):
        assert "The proof is not shown as a commit status." in admin.get(page).text
    (listed,) = Api(owner).get("forges")["items"]
    assert [each["name"] for each in listed["missing_rights"]] == ["Statuses: write"]
    assert "It lacks Statuses: write." in doctor._forge(made)
    app.permissions["statuses"] = "write"
    admin.post(pages[0], {"handle": "treadle", "unlinked_run_as_bot": "False"})
    assert "commit status" not in admin.get(pages[0]).text

    github.scopes = "public_repo"
    classic = connect(owner, team, kind="github", url=github.url, token=ann.token)
    assert [each.name for each in classic.lacks] == ["repo", "workflow"]
    token = github.user("bob", fine_grained=True).token
    assert connect(owner, team, kind="github", url=github.url, token=token).missing_rights is None


def test_gitea_tells_which_scopes_a_token_lacks(owner, team, gitea):
    def lacks(account):
        made = connect(owner, team, kind="gitea", url=gitea.url, token=account.token)
        return [name for name, _ in made.missing_rights]

    reader = gitea.user("reader", ["read:user", "read:repository"])
    assert lacks(reader) == ["write:repository", "write:issue", "read:organization"]
    assert lacks(gitea.regular("bot", SCOPES)) == []
