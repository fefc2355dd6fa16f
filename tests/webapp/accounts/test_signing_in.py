from io import StringIO

import pytest
from django.core.management import call_command
from django.test import Client

from tests.support.accounts import PASSWORD, logged, path_in, sign_in, signed_in, with_password
from webapp.accounts.models import AuditEntry, CacheEntry, User

NEW = {"password1": "another long phrase", "password2": "another long phrase"}


@pytest.fixture
def person(member):
    return with_password(member)


def test_signing_in_and_out_and_failing_are_logged(client, person, team):
    sign_in(client, "my.password@typed.test")
    sign_in(client, person.email, "wrong")
    assert sign_in(client, f" {person.email.upper()} ").url == "/"
    client.post("/accounts/logout/")
    assert list(AuditEntry.objects.order_by("pk").values_list("action", "team", "target")) == [
        ("account.sign_in_failed", None, "An unknown address"),
        ("account.sign_in_failed", team.pk, person.email),
        ("account.signed_in", team.pk, person.email),
        ("account.signed_out", team.pk, person.email),
    ]


def test_an_account_locks_whatever_address_and_host_the_attempts_name(client, person):
    for number in range(5):
        origin = {"REMOTE_ADDR": f"192.0.2.{number}", "HTTP_HOST": f"localhost:{number + 1}"}
        sign_in(client, person.email, "wrong", **origin)
    assert "Too many failed attempts" in sign_in(client, person.email).text
    CacheEntry.objects.all().delete()  # The count is in the database, which all processes share.
    assert sign_in(client, person.email).url == "/"


def test_behind_a_proxy_each_client_has_its_own_limit(client, person, settings):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 1

    def attempt(email, forwarded):
        return sign_in(client, email, headers={"X-Forwarded-For": forwarded})

    for number in range(10):
        attempt(f"{number}@example.test", f"198.51.100.{number}, 192.0.2.1")
    assert "Too many failed attempts" in attempt(person.email, "192.0.2.1").text
    assert attempt(person.email, "192.0.2.2").url == "/"
    assert logged("account.signed_in")[0].details == {"method": "password", "ip": "192.0.2.2"}


@pytest.mark.parametrize("facts", [{"is_bot": True}, {"is_active": False}])
def test_bots_and_deactivated_people_stay_out(client, as_user, person, facts, mailoutbox):
    User.objects.filter(pk=person.pk).update(**facts)
    assert sign_in(client, person.email).url == "/accounts/inactive/"
    assert not signed_in(client)
    assert not signed_in(as_user(person))
    client.post("/accounts/password/reset/", {"email": person.email})
    assert not mailoutbox


def test_a_reset_works_once_and_signs_others_out(client, as_user, person, mailoutbox):
    elsewhere = as_user(person)
    known = client.post("/accounts/password/reset/", {"email": person.email.upper()})
    assert known.url == client.post("/accounts/password/reset/", {"email": "no@example.test"}).url
    (mail,) = mailoutbox
    link = path_in(mail.body, "password")
    assert client.post(client.get(link).url, NEW).url == "/"
    assert (signed_in(client), signed_in(elsewhere)) == (True, False)
    assert "no longer works" in Client().get(link, follow=True).text
    assert sign_in(Client(), person.email, NEW["password1"]).url == "/"
    assert len(logged("account.password_reset")) == 1


def test_a_reset_link_names_no_host_that_the_operator_has_not(client, person, settings, mailoutbox):
    settings.ALLOWED_HOSTS = ["*"]
    client.post("/accounts/password/reset/", {"email": person.email}, HTTP_HOST="elsewhere.test")
    assert "\n/accounts/password/reset/key/" in mailoutbox[0].body


def test_changing_ones_password_and_name(as_user, person):
    here, elsewhere = as_user(person), as_user(person)
    here.post("/accounts/password/change/", NEW | {"oldpassword": "wrong"})
    assert signed_in(elsewhere)
    here.post("/accounts/password/change/", NEW | {"oldpassword": PASSWORD})
    assert (signed_in(here), signed_in(elsewhere)) == (True, False)
    assert len(logged("account.password_changed")) == 1
    here.post("/accounts/me/", {"name": " Renamed "})
    assert User.objects.get(pk=person.pk).name == "Renamed"


def test_with_only_sso_passwords_are_off_and_the_operator_has_a_link(
    client, as_user, person, settings, monkeypatch
):
    earlier = as_user(person)
    monkeypatch.setattr(settings.CONFIG, "sso_only", True)
    settings.AUTHENTICATION_BACKENDS = ["webapp.accounts.backends.NoPasswordBackend"]
    sign_in(client, person.email)
    assert not signed_in(client)
    assert not signed_in(earlier)
    assert client.post("/accounts/password/reset/", {"email": person.email}).status_code == 403
    call_command("signin_link", person.email, stdout=(printed := StringIO()))
    link = path_in(printed.getvalue(), "link")
    assert client.get(link).status_code == 200
    client.post(link)
    assert signed_in(client)
    assert Client().post(link).status_code == 403
