import re

from webapp.accounts.models import AuditEntry

PASSWORD = "a long pass phrase"


def with_password(user):
    user.set_password(PASSWORD)
    user.save()
    return user


def sign_in(client, email, password=PASSWORD, **options):
    return client.post("/accounts/login/", {"login": email, "password": password}, **options)


def signed_in(client):
    return client.get("/settings/").status_code == 200


def logged(action):
    return list(AuditEntry.objects.filter(action=action).order_by("pk"))


def path_in(text, part):
    return re.search(rf"/accounts/{part}/[^\s<\"]+", text)[0]
