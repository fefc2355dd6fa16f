from tests.support import free_port
from tests.support.accounts import logged, path_in
from webapp.accounts.models import open_invitations


def test_roles_and_budgets_change_one_at_a_time(root, api, owner, member, outsider):
    path = f"members/{member.pk}"
    assert root.ok("PATCH", path, monthly_budget=12.5)["role"] == "member"
    assert root.ok("PATCH", path, role="viewer")["monthly_budget"] == "12.50"
    assert [each["monthly_budget"] for each in api.get("members")["items"]] == [None, None]
    assert root.ok("PATCH", path, monthly_budget=None)["monthly_budget"] is None
    assert len(logged("member.role_changed")) == 1
    assert "monthly_budget" in root.refused("PATCH", path, monthly_budget=-1)
    assert root.refused("PATCH", path, role="admin").startswith("403")
    assert root.refused("GET", f"members/{outsider.pk}").startswith("404")

    own = f"members/{owner.pk}"
    assert root.ok("PATCH", own, role="admin", monthly_budget=5)["role"] == "admin"
    assert "last admin" in root.refused("PATCH", own, role="member")
    assert "last admin" in root.refused("DELETE", own)
    assert root.send("DELETE", path).status_code == 204
    assert api.refused("GET", "me").startswith("401")

    before = root.ok("PATCH", "team", instructions="Be brief.", person_budget=50, max_running=3)
    assert "max_steps" in root.refused("PATCH", "team", max_steps=-1, name="Not saved")
    root.ok("PATCH", "team", person_budget=None, max_running=None)
    assert root.get("team") == before | {"person_budget": None}


def test_an_invitation_is_only_ever_mailed(root, client, settings, monkeypatch, mailoutbox):
    ann = {"email": "Ann@example.test"}
    assert "TREADLE_SMTP_URL" in root.refused("POST", "invitations", **ann)
    monkeypatch.setattr(settings.CONFIG, "smtp_url", "smtp://127.0.0.1")
    assert root.refused("POST", "invitations", **ann, role="admin").startswith("403")
    assert "email" in root.refused("POST", "invitations", email="")
    made = root.post("invitations", **ann, role="viewer")
    assert (made["email"], made["role"], made["mailed"]) == ("ann@example.test", "viewer", True)
    assert root.get("invitations")["items"] == [made]
    (mail,) = mailoutbox
    link = path_in(mail.body, "join")
    assert link.split("/")[-2] not in str(made)
    assert client.get(link).status_code == 200
    root.send("DELETE", f"invitations/{made['id']}")
    assert client.get(link).status_code == 403

    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    assert "could not be sent" in root.refused("POST", "invitations", **ann)
    assert not open_invitations().exists()
