from tests.support.api import Api
from tests.support.pages import Page
from webapp.accounts.models import AuditEntry


def test_the_page_and_the_api_keep_the_same_choices(viewer, owner, client, smtp):
    api = Api(viewer)
    now = api.get("me/notifications")
    assert (now["needs_you"], now["failed"], now["ready"]) == ("mail", "off", "off")
    assert api.ok("PATCH", "me/notifications", failed=" E-Mail ")["failed"] == "mail"
    assert "no channel 'fax'" in api.refused("PATCH", "me/notifications", failed="off", ready="fax")

    client.force_login(viewer)
    fields = Page(client.get("/notifications/")).form().fields
    assert fields["failed"] == "mail"
    assert client.post("/notifications/", fields | {"needs_you": "off"}).status_code == 302
    assert api.get("me/notifications")["needs_you"] == "off"
    assert Api(owner).get("me/notifications")["needs_you"] == "mail"
    changes = AuditEntry.objects.filter(action="account.notifications_changed").order_by("pk")
    assert [each.details for each in changes] == [
        {"failed": "mail", "token": "Test"},
        {"needs_you": "off"},
    ]

    assert (
        "Sent a test" in client.post("/notifications/test/", {"channel": "mail"}, follow=True).text
    )
    assert [each["To"] for each in smtp.mails] == ["viewer@example.test"]
    smtp.answers = ["550 No such person"]
    assert "code 550" in api.refused("POST", "me/notifications/test", channel="mail")


def test_mail_cannot_be_chosen_until_it_is_set_up(member, client):
    assert "TREADLE_SMTP_URL" in Api(member).refused("PATCH", "me/notifications", ready="mail")
    client.force_login(member)
    page = client.get("/notifications/")
    assert "Mail (not set up)" in page.text
    assert client.post("/notifications/", Page(page).form().fields).status_code == 302
