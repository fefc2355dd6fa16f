import pytest
from django.test import Client


@pytest.fixture
def as_user():
    """A browser of that person's own."""

    def signed_in(user):
        client = Client()
        client.force_login(user)
        return client

    return signed_in
