import threading
from datetime import timedelta

import pytest
from django.utils import timezone
from standardwebhooks import WebhookVerificationError

from agent_worker.errors import TreadleError
from tests.support import eventually, free_port
from tests.support.attempts import ask, attempts_of, end, standing
from tests.support.receivers import Receiver, send_now
from webapp.notifications import outbox
from webapp.pulls.models import Publication
from webapp.threads import actions as tasks
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.actions.zdr import turn_on_zdr
from webapp.threads.models import Status
from webapp.webhooks import actions, posting
from webapp.webhooks.models import Delivery, Webhook
from webapp.webhooks.schemas import NewWebhook, WebhookChange


def attempt():
    send_now(Delivery, posting.send)
    return Delivery.objects.order_by("created_at").last()


def test_each_outcome_is_posted_once_and_signed(start, owner, outsider, webhook, receiver):
    actions.add_webhook(outsider, outsider.memberships.get().team, NewWebhook(url=receiver.url))
    ask(thread := start('Grüße "<b>"'))
    tasks.decide(owner, thread, "call-1", "once", "")
    Publication.objects.create(thread=thread, number=7, url="https://forge.test/pull/7")
    end(thread, Status.FAILED, error="It quotes the code.")
    assert attempt().state == attempt().state == "delivered"
    waiting, failed = receiver.verified(webhook.secret)
    assert (waiting["type"], waiting["data"]["pull_request"]) == ("task.waiting", None)
    assert waiting["timestamp"] < failed["timestamp"]
    assert failed["type"] == "task.failed"
    assert failed["data"] == {
        "id": str(thread.pk),
        "url": f"http://127.0.0.1:8000/tasks/{thread.pk}/",
        "title": 'Grüße "<b>"',
        "outcome": "failed",
        "outcome_label": "Failed",
        "notification": "failed",
        "is_review": False,
        "repository": {"id": thread.repository_id, "name": thread.repository.name},
        "checks": "none",
        "pull_request": {"number": 7, "url": "https://forge.test/pull/7"},
        "zdr": False,
    }
    assert "Grüße" not in str(list(Delivery.objects.values()))


def test_attempts_are_posted_as_one_task(start, owner, provider, webhook, receiver):
    one, two = attempts_of(start(rivals=[provider.models.get(name="other-model")]))
    end(one)
    end(two)
    standing(one)
    tasks.pick(owner, two)
    attempt()
    sent = [(each["type"], each["data"]["id"]) for each in receiver.verified(webhook.secret)]
    assert sent == [("task.unpicked", str(one.race_id)), ("task.unchanged", str(one.race_id))]


def test_retries_back_off_under_one_id_until_they_run_out(start, owner, webhook, receiver):
    receiver.answers = [500, (429, {"Retry-After": "900"}), *[503] * 7]
    end(start())
    pauses = []
    while (delivery := attempt()).due_at:
        pauses.append(delivery.due_at - delivery.tried_at)
    least = (5, 900, *outbox.RETRY_SECONDS[2:])
    assert all(pause.total_seconds() >= each for pause, each in zip(pauses, least, strict=True))
    assert (delivery.state, delivery.attempts, delivery.status_code) == ("failed", 9, 503)
    assert delivery.problem == "The receiver answered 503 Service Unavailable."

    actions.resend(owner, delivery)
    assert attempt().state == "delivered"
    assert receiver.ids == [delivery.message_id] * 10
    assert len({str(each) for each in receiver.verified(webhook.secret)}) == 1


def test_a_receiver_that_is_gone_turns_its_webhook_off(start, owner, webhook, receiver):
    receiver.answers = [410]
    end(start())
    end(start())
    assert attempt().problem == "Not sent, as the webhook is turned off."
    end(start())
    assert (Delivery.objects.count(), len(receiver.requests)) == (2, 1)
    with pytest.raises(TreadleError, match="Turn it on"):
        actions.resend(owner, attempt())


def test_zdr_limits_and_erasure_apply_to_what_is_queued(
    start, owner, repository, webhook, receiver
):
    end(erased := start())
    erase_thread(owner, erased)
    erase_thread(owner, start())
    assert not Delivery.objects.exists()

    end(secret := start("Zeppelin"))
    turn_on_zdr(owner, secret)
    attempt()
    (sent,) = receiver.verified(webhook.secret)
    assert set(sent["data"]) == {"id", "url", "outcome", "outcome_label", "notification", "zdr"}

    end(start())
    repository.limited = True
    repository.save()
    end(start())
    assert "now limited" in attempt().problem
    assert (Delivery.objects.count(), len(receiver.requests)) == (2, 1)
    actions.change_webhook(owner, webhook, WebhookChange(include_limited=True))
    end(start("Limited"))
    attempt()
    assert receiver.verified(webhook.secret)[-1]["data"]["title"] == "Limited"


def test_the_guard_holds_when_saving_when_sending_and_on_redirects(
    owner, team, webhook, receiver, settings, monkeypatch
):
    with Receiver() as unlisted:
        for host in (unlisted.host, f"localhost:{unlisted.server_port}"):
            with pytest.raises(TreadleError, match=r"private address.*TREADLE_PRIVATE_HOSTS"):
                actions.add_webhook(owner, team, NewWebhook(url=f"http://{host}/"))

        receiver.answers = [(307, {"Location": unlisted.url})]
        actions.send_test(owner, webhook)
        assert "follows no redirect" in attempt().problem

        # As if its name had since come to stand for a private address.
        Webhook.objects.update(url=f"http://localhost:{unlisted.server_port}/")
        actions.send_test(owner, webhook)
        assert "is a private address" in attempt().problem
        # And as if that had happened between the first look and the connection.
        monkeypatch.setattr(posting, "check_address", lambda url: None)
        actions.send_test(owner, webhook)
        assert attempt().state == "failed"
        assert not unlisted.requests


def test_a_slow_or_dead_receiver_holds_up_no_other(
    start, owner, team, webhook, receiver, settings, monkeypatch
):
    dead = f"127.0.0.1:{free_port()}"
    with Receiver() as slow:
        monkeypatch.setattr(settings.CONFIG, "private_hosts", f"{receiver.host},{slow.host},{dead}")
        urls = (slow.url, f"http://{dead}/", f"https://{dead}/")
        stuck, *lost = (actions.add_webhook(owner, team, NewWebhook(url=url)) for url in urls)
        slow.answers = [release := threading.Event()]
        monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 120)
        for count in (1, 2):
            end(start())

            def others_have_it(count=count):
                outbox.start_senders(Delivery.objects.all(), "webhook", posting.send)
                return slow.requests and len(receiver.requests) == count

            eventually(others_have_it)
        assert len(slow.requests) == 1
        with pytest.raises(TreadleError, match="being sent right now"):
            actions.resend(owner, stuck.deliveries.earliest("created_at"))
        release.set()
        for sender in outbox._senders.values():
            sender.join()
        for each in lost:
            assert each.deliveries.earliest("created_at").problem == f"{dead} could not be reached."

        Delivery.objects.all().delete()
        slow.answers = [release := threading.Event()]
        monkeypatch.setattr(posting, "TIMEOUT_SECONDS", 0.1)
        actions.send_test(owner, stuck)
        assert attempt().problem == "The receiver did not answer within 0.1 s."
        release.set()


def test_a_claim_keeps_other_workers_off_until_it_expires(start, webhook, receiver):
    end(start())

    def die_while_another_looks(_):
        outbox.send_due(Delivery.objects.all(), posting.send)
        raise SystemExit

    with pytest.raises(SystemExit):
        outbox.send_due(Delivery.objects.all(), die_while_another_looks)
    assert not receiver.requests
    assert attempt().state == "delivered"


def test_a_replaced_secret_signs_for_another_day(owner, webhook, receiver):
    new = actions.replace_secret(owner, webhook).secret
    actions.send_test(owner, webhook)
    attempt()
    assert receiver.verified(webhook.secret) == receiver.verified(new) != []
    Webhook.objects.update(old_secret_until=timezone.now() - timedelta(seconds=1))
    actions.send_test(owner, webhook)
    attempt()
    assert len(receiver.verified(new)) == 2
    with pytest.raises(WebhookVerificationError):
        receiver.verified(webhook.secret)
