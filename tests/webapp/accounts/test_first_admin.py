import pytest

from webapp.accounts.actions import ensure_owner, first_admin_path
from webapp.accounts.models import User

FORM = {"name": "Admin", "email": "admin@example.test", "password": "a long pass phrase"}

pytestmark = pytest.mark.django_db


def test_the_link_claims_the_owner_once(client):
    owner = ensure_owner()
    assert not owner.has_usable_password()
    link, second_link = first_admin_path(), first_admin_path()
    assert client.post(link, FORM).url == "/first-run/"
    assert ensure_owner() == owner == User.objects.get(email="admin@example.test")
    assert client.post(second_link, FORM | {"email": "thief@example.test"}).status_code == 403
    assert first_admin_path() is None


def test_a_guessed_link_and_a_weak_password_are_refused(client):
    ensure_owner()
    assert client.post("/accounts/first-admin/1-abc/", FORM).status_code == 403
    assert "too short" in client.post(first_admin_path(), FORM | {"password": "short"}).text
    assert not ensure_owner().has_usable_password()


def test_sign_up_is_closed(client):
    client.post("/accounts/signup/", {"email": "a@example.test", "password1": FORM["password"]})
    assert not User.objects.exists()
