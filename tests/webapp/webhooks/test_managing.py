import re
from html import unescape

from django.db import connection

from tests.support.api import Api
from tests.support.pages import Page
from tests.support.receivers import send_now
from webapp.accounts.models import AuditEntry
from webapp.webhooks import actions, posting
from webapp.webhooks.models import Delivery, Webhook


def test_the_pages_show_a_secret_once_and_test_and_resend(admin, client, receiver):
    client.force_login(admin)
    shown = client.post("/webhooks/", {"url": f" <{receiver.url}>\n", "name": "<b>"}, follow=True)
    secret = unescape(re.search(r"whsec_[^<]+", shown.text)[0])
    address = f"/webhooks/{Webhook.objects.get().pk}/"

    receiver.answers = [500]
    assert "Pending" in client.post(f"{address}test/", follow=True).text
    send_now(Delivery, posting.send)
    assert "Failing" in client.get("/webhooks/").text
    assert "answered 500" in client.get(address).text
    client.post(f"{address}deliveries/{receiver.ids[0]}/resend/")
    send_now(Delivery, posting.send)
    assert [each["type"] for each in receiver.verified(secret)] == ["webhook.test"] * 2
    assert "Delivered" in (page := client.get(address)).text

    assert client.post(address, Page(page).form().fields | {"name": "CI"}).status_code == 302
    assert Webhook.objects.values_list("name", "url", "enabled").get() == ("CI", receiver.url, True)
    with connection.cursor() as cursor:
        stored = cursor.execute("SELECT * FROM webhooks_webhook").fetchall()
    later = f"{stored} {list(AuditEntry.objects.values())} {client.get('/webhooks/').text}"
    assert not any(each in later + page.text for each in ("whsec_", "key-in-the-path"))
    assert "<b>" not in page.text

    assert "whsec_" in client.post(f"{address}secret/", follow=True).text
    client.post(f"{address}remove/")
    assert not (Webhook.objects.exists())
    assert not (Delivery.objects.exists())
    logged = AuditEntry.objects.filter(action__startswith="webhook.").order_by("pk")
    assert [each.action.removeprefix("webhook.") for each in logged] == [
        *("added", "tested", "resent", "changed", "secret_replaced", "removed")
    ]


def test_the_api_refuses_what_it_cannot_send_to(admin, receiver, monkeypatch):
    api, host = Api(admin), receiver.host
    unreadable = ("", "a b", f"ftp://{host}", "http://", "http://[", "http://127.0.0.1:99999/")
    for url in (*unreadable, f"http://{host}/\0", f"http://{host}/{'x' * 2000}", "http://xn--/"):
        assert "must be like" in api.refused("POST", "webhooks", url=url), url
    assert "password" in api.refused("POST", "webhooks", url=f"http://me:pw@{host}/")
    assert "printable" in api.refused("POST", "webhooks", url=receiver.url, name="\0")

    made = api.post("webhooks", url=f"{host}/in#part")
    assert (made["name"], Webhook.objects.get().url) == ("127.0.0.1", f"https://{host}/in")
    assert api.get("webhooks")["items"] == [made | {"secret": None}]
    path = f"webhooks/{made['id']}"
    assert "in full" in api.refused("PATCH", path, url=made["url"])
    assert api.ok("PATCH", path, enabled=False) == made | {"enabled": False, "secret": None}
    queued = [api.post(f"{path}/test")["id"] for _ in range(2)]
    first = api.get(f"{path}/deliveries?limit=1")
    second = api.get(f"{path}/deliveries?cursor={first['next']}")
    assert [each["id"] for each in second["items"] + first["items"]] == queued
    assert api.refused("GET", f"{path}/deliveries/msg_1").startswith("404")
    monkeypatch.setattr(actions, "MAX_WEBHOOKS", 1)
    assert "Remove one first" in api.refused("POST", "webhooks", url=receiver.url)
