import httpx
import pytest
from allauth.socialaccount.models import SocialAccount, SocialToken
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from tests.support.accounts import logged, signed_in, with_password
from tests.support.sso import IdentityProvider
from webapp.accounts.actions.invitations import invite
from webapp.accounts.actions.owner import UNCLAIMED_EMAIL
from webapp.accounts.actions.tokens import authenticate_token, create_token
from webapp.accounts.models import Role, User
from webapp.config import Config, load_config


@pytest.fixture
def idp(settings, monkeypatch, owner):
    with IdentityProvider() as server:
        for name, value in server.variables().items():
            monkeypatch.setenv(name, value)
        settings.SOCIALACCOUNT_PROVIDERS = Config().sso_providers()
        yield server


def through_sso(client, **form):
    leaving = client.post("/accounts/oidc/login/", form)
    callback = httpx.get(leaving.context["url"], trust_env=False).headers["Location"]
    return client.get(callback, follow=True)


def test_a_stranger_gets_no_account_unless_their_domain_is_open(client, idp, settings, monkeypatch):
    idp.be("new@example.test")
    assert "has no account here" in through_sso(client).text
    assert User.objects.count() == len(logged("account.sign_in_failed")) == 1
    monkeypatch.setattr(settings.CONFIG, "signup_domains", "other.test, @Example.test")
    through_sso(client)
    assert User.objects.get(email="new@example.test").memberships.get().role == Role.VIEWER


def test_an_invitation_is_accepted_through_sso(client, idp, owner, team):
    path = f"/accounts/join/{invite(owner, team, Role.MEMBER, 'new@example.test')[1]}/"
    idp.be("other@example.test")
    assert "This invitation is for new@example.test" in through_sso(client, next=path).text
    assert User.objects.count() == 1
    idp.be("New@example.test")
    assert through_sso(client, next=path).redirect_chain == [("/", 302)]
    user = User.objects.get(email="new@example.test")
    assert (user.name, user.memberships.get().role) == ("From SSO", Role.MEMBER)
    assert logged("account.signed_in")[0].details["method"] == "oidc"
    assert not SocialToken.objects.exists()


def test_an_unverified_address_opens_no_account(client, idp, owner):
    for verified in (False, "false", None):
        idp.be(owner.email, verified)
        assert "has not verified" in through_sso(client).text
    assert not signed_in(client)
    assert not SocialAccount.objects.exists()


def test_neither_a_bot_nor_the_unclaimed_owner_can_be_taken_up(client, idp):
    bot = User.objects.create_user("bot@example.test", is_bot=True)
    for user in (bot, User.objects.create_superuser(UNCLAIMED_EMAIL)):
        idp.be(user.email)
        assert "cannot sign in" in through_sso(client).text


def test_the_owner_of_an_address_shuts_out_whoever_typed_it(client, as_user, idp, member, team):
    squatter = as_user(with_password(member))
    secret = create_token(member, team, "Kept", "write")
    idp.be("squatter@example.test", subject="2")
    through_sso(squatter, process="connect")
    idp.be(member.email)
    assert "Your address is now confirmed" in through_sso(client).text
    assert not signed_in(squatter)
    assert authenticate_token(secret) is None
    assert not User.objects.get(pk=member.pk).has_usable_password()
    idp.be("squatter@example.test", subject="2")
    assert through_sso(Client()).status_code == 403


def test_a_proven_account_keeps_its_password(client, idp, member):
    member.email_proven = True
    idp.be(with_password(member).email)
    through_sso(client)
    assert signed_in(client)
    assert User.objects.get(pk=member.pk).has_usable_password()


def test_a_connected_identity_signs_in_until_the_account_is_deactivated(as_user, idp, member):
    idp.be("private@elsewhere.test", verified=False)
    through_sso(as_user(member), process="connect")
    assert through_sso(browser := Client()).context["user"] == member
    remove = f"/accounts/me/connections/{SocialAccount.objects.get().pk}/remove/"
    assert "your only way" in browser.post(remove, follow=True).text
    User.objects.filter(pk=member.pk).update(is_active=False)
    assert "deactivated" in through_sso(Client()).text


def test_the_same_id_at_another_server_is_someone_else(client, idp, member, settings, monkeypatch):
    idp.be(member.email)
    through_sso(Client())
    with IdentityProvider() as other:
        monkeypatch.setenv("TREADLE_OIDC_ISSUER", other.url)
        settings.SOCIALACCOUNT_PROVIDERS = Config().sso_providers()
        other.be("stranger@example.test")
        assert through_sso(client).status_code == 403
    assert client.post("/accounts/oidc/login/").status_code == 502


def test_a_token_for_another_client_is_refused(client, idp, member):
    idp.be(member.email)
    idp.audience = "another-client"
    assert "did not work" in through_sso(client).text
    assert not signed_in(client)


def test_the_callback_is_at_the_public_address(client, idp, settings):
    settings.PUBLIC_URL, settings.ALLOWED_HOSTS = "https://treadle.example.test", ["*"]
    settings.ACCOUNT_DEFAULT_HTTP_PROTOCOL = "https"
    url = httpx.URL(client.post("/accounts/oidc/login/").context["url"])
    assert url.params["redirect_uri"] == f"{settings.PUBLIC_URL}/accounts/oidc/login/callback/"


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("SSO_ONLY", "no way in"), ("GITHUB_CLIENT_ID", "needs TREADLE_GITHUB_CLIENT_SECRET")],
)
def test_half_a_configuration_is_refused_at_the_start(monkeypatch, name, complaint):
    monkeypatch.setenv(f"TREADLE_{name}", "1")
    with pytest.raises(ImproperlyConfigured, match=complaint):
        load_config()
