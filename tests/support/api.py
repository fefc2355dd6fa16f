from django.test import Client

from webapp.accounts.access import current_team
from webapp.accounts.actions.tokens import create_token


class Api:
    """Calls /api/v1/ with a new token of the user's."""

    def __init__(self, user, scope="write"):
        self.secret = create_token(user, current_team(user), "Test", scope)
        self.headers = {"Authorization": f"Bearer {self.secret}"}
        self.client = Client(headers=self.headers, enforce_csrf_checks=True)

    def send(self, method, path, body="", **headers):
        call = getattr(self.client, method.lower())
        data = {} if method == "GET" else {"data": body, "content_type": "application/json"}
        return call(f"/api/v1/{path}", headers=headers, **data)

    def ok(self, method, path, /, **body):
        response = self.send(method, path, body or "")
        assert response.status_code < 300, response.content
        return response.json()

    def get(self, path):
        return self.ok("GET", path)

    def post(self, path, **body):
        return self.ok("POST", path, **body)

    def refused(self, method, path, /, **body):
        return problem(self.send(method, path, body or ""))


def problem(response):
    """The status, the code and the message of an error, which must have the one shape."""
    (error,) = response.json().values()
    assert set(error) == {"code", "message", "fields"}
    return f"{response.status_code} {error['code']}: {error['message']}"
