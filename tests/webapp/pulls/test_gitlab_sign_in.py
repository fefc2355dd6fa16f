"""Signing in with GitLab, which also links the forge account."""

import httpx

from tests.support.accounts import signed_in
from tests.support.sso import CLIENT_ID, CLIENT_SECRET, IdentityProvider
from webapp.forges.models import Identity


def sign_in(client, provider, **form):
    leaving = client.post(f"/accounts/{provider}/login/", form)
    callback = httpx.get(leaving.context["url"], trust_env=False).headers["Location"]
    return client.get(callback, follow=True)


def test_a_verified_sign_in_links_the_account_at_that_gitlab_only(
    client, owner, team, settings, monkeypatch
):
    with IdentityProvider() as server:
        given = {"gitlab_url": f"{server.url}/", "oidc_issuer": server.url}
        for kind in ("gitlab", "oidc"):
            given |= {f"{kind}_client_id": CLIENT_ID, f"{kind}_client_secret": CLIENT_SECRET}
        for name, value in given.items():
            monkeypatch.setattr(settings.CONFIG, name, value)
        settings.SOCIALACCOUNT_PROVIDERS = settings.CONFIG.sso_providers()
        here = team.connections.create(kind="gitlab", url=server.url)
        team.connections.create(kind="gitlab", url="https://gitlab.example.test")
        assert "Continue with GitLab" in client.get("/accounts/login/").text

        server.be(owner.email, verified=False, subject="7")
        assert "has not verified" in sign_in(client, "gitlab").text
        server.be(owner.email, subject="7")
        sign_in(client, "oidc")
        assert (signed_in(client), Identity.objects.exists()) == (True, False)

        for _ in range(2):  # The first time with a new identity, and then with a known one.
            client.logout()
            Identity.objects.all().delete()
            sign_in(client, "gitlab")
            link = Identity.objects.get()
            assert (link.connection, link.user, link.person_id) == (here, owner, "7")
            assert link.email == "7-sso@users.noreply.127.0.0.1"

        client.logout()
        server.be(owner.email, subject="7", nickname="Renamed")
        page = f"/forges/{here.pk}/link/?login="
        shown = sign_in(client, "gitlab", next=f"{page}renamed").text
        assert ("nothing more to do" in shown, "@treadle link" in shown) == (True, False)
        assert Identity.objects.get().email == "7-Renamed@users.noreply.127.0.0.1"
        assert "@treadle link" in client.get(f"{page}another").text
