from django.test import Client
from django.urls import reverse

from tests.support.accounts import logged, sign_in, signed_in, with_password


def test_an_instance_admin_moves_an_account_to_a_free_address(client, owner, member):
    old = with_password(member).email
    client.force_login(owner)
    for typed, answer in [
        ("nonsense", "not an email address"),
        (owner.email.upper(), "already"),
        (" New@Example.test", "now signs in as new@example.test"),
    ]:
        page = client.post(reverse("person", args=[member.pk]), {"email": typed}, follow=True)
        assert answer in page.text
    for email, works in [(old, False), ("new@example.test", True)]:
        sign_in(browser := Client(), email)
        assert signed_in(browser) is works
    assert logged("account.readdressed")[0].details["email"]["from"] == old
