import re

from django.db import models
from django.urls import reverse

from tests.support.accounts import logged, with_password
from tests.support.model import API_KEY
from webapp.accounts.actions.invitations import invite
from webapp.accounts.actions.tokens import create_token
from webapp.accounts.models import AuditEntry, Role, Token, User
from webapp.backoffice.tables import site
from webapp.sealing import SecretField, SecretPairsField


def at(model, page, *arguments):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=arguments)


def test_no_secret_column_is_listed():
    for model, table in site._registry.items():
        for name in table.list_display:
            field = model._meta.get_field(name)
            assert not isinstance(field, SecretField | SecretPairsField | models.BinaryField)
            assert name not in ("password", "digest", "hook_name", "query", "variables")


def test_every_page_opens_without_secrets_or_inline_code(as_user, owner, team, start):
    start("Private words")
    create_token(with_password(owner), team, "CI", "read")
    invitation, _ = invite(owner, team, Role.MEMBER)
    secrets = [
        API_KEY,
        "Private words",
        owner.password,
        invitation.digest,
        Token.objects.get().digest,
    ]
    browser = as_user(owner)
    for model in site._registry:
        rows = model.objects.all()[:1]
        for url in [at(model, "changelist"), *(at(model, "change", row.pk) for row in rows)]:
            page = browser.get(url)
            assert page.status_code == 200
            assert not [secret for secret in secrets if secret in page.text]
            assert not re.search(r"<style|\sstyle=|<script>", page.text)
        for url in [at(model, "add"), *(at(model, "delete", row.pk) for row in rows)]:
            assert browser.post(url, {"post": "yes"}).status_code == 403


def test_a_hidden_column_cannot_be_filtered_on(as_user, owner, team):
    browser, users = as_user(owner), at(User, "changelist")
    assert browser.get(f"{users}?password__startswith=m").status_code == 400
    assert browser.get(f"{at(AuditEntry, 'changelist')}?actor__password__gt=m").status_code == 400
    assert browser.get(f"{users}?is_bot__exact=0&q=owner").status_code == 200
    assert (
        browser.get(f"{at(AuditEntry, 'changelist')}?team__id__exact={team.pk}").status_code == 200
    )


def test_a_change_is_audited_and_reaches_only_editable_fields(as_user, owner, member):
    browser = as_user(owner)
    browser.post(at(User, "change", member.pk), {"name": "Renamed", "is_superuser": "on"})
    member.refresh_from_db()
    assert (member.name, member.is_superuser) == ("Renamed", False)
    (entry,) = logged("database.changed")
    assert entry.details == {"name": {"from": "", "to": "Renamed"}}
    assert browser.post(at(AuditEntry, "change", entry.pk), {"action": "x"}).status_code == 403


def test_its_sign_in_is_ours(client, owner):
    form = {"username": with_password(owner).email, "password": "a long pass phrase"}
    assert client.post("/admin/login/", form).url == "/accounts/login/?next=/admin/"
    assert "_auth_user_id" not in client.session
