"""The refusals of docs/limits.md that no test of their own subject makes."""

import os
from types import SimpleNamespace

import pytest
from asgiref.sync import async_to_sync

from agent_worker.errors import TreadleError
from agent_worker.scripted.replies import say, shell
from agent_worker.workspace import recording, size
from tests.support.git import commit
from tests.support.model import PNG
from tests.support.threads import error
from webapp.asgi import application
from webapp.lib import rate_limit
from webapp.lib.body_limit import MB
from webapp.lib.rate_limit import TooFast
from webapp.threads import actions
from webapp.threads.models import Thread

FORM, FILES = b"application/x-www-form-urlencoded", b"multipart/form-data; boundary=b"


@pytest.mark.parametrize("announced", [True, False])
@pytest.mark.parametrize(
    ("path", "kind", "limit"),
    [
        ("/", FORM, 5),
        ("/", FILES, 70),
        ("/accounts/login/", FILES, 5),
        ("/hooks/a/", FORM, 10),
        ("/hooks/saved/a/", FORM, 1),
    ],
)
def test_an_endless_body_is_refused_and_read_no_further(path, kind, limit, announced):
    headers = [(b"content-type", kind), *[(b"content-length", b"9" * 12)] * announced]
    taken, sent = [], []

    async def receive():
        taken.append(1)
        return {"type": "http.request", "body": bytes(MB), "more_body": True}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": path, "headers": headers}
    async_to_sync(application)(scope, receive, send)
    assert [each.get("status") for each in sent] == [413, None]
    assert sent[1]["body"].decode() == f"The request is larger than {limit} MB."
    assert len(taken) == (0 if announced else limit + 1)


def test_a_message_past_a_limit_is_refused_and_leaves_no_task(start):
    for options, words in [
        ({"prompt": "x" * 200_001}, "the limit is 200,000"),
        ({"images": [PNG] * 7}, "at most 6 images"),
        ({"images": [PNG + bytes(8 * MB)]}, "larger than 8 MB"),
    ]:
        with pytest.raises(TreadleError, match=words):
            start(**options)
    assert not Thread.objects.exists()


def test_the_rate_of_messages_is_each_persons_own(start, owner, member, settings, monkeypatch):
    monkeypatch.setattr(settings.CONFIG, "messages_per_minute", 2)
    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(time=lambda: 50))
    thread = start()
    actions.send_message(owner, thread, "And this")
    with pytest.raises(TooFast, match=r"2 messages a minute\. Try again in 10 s"):
        start()
    actions.send_message(member, thread, "And mine")
    assert (Thread.objects.count(), thread.inbox.count()) == (1, 3)


def test_a_repository_past_the_limit_fails_the_task(start, work, origin, monkeypatch):
    thread = start()
    commit(origin, {"large": os.urandom(MB)})
    monkeypatch.setattr(size, "MAX_REPOSITORY_BYTES", MB // 2)
    assert "history is larger than" in error(work(thread))


def test_a_diff_past_the_limit_fails_the_turn(start, work, model, monkeypatch):
    monkeypatch.setattr(recording, "MAX_PATCH_BYTES", 2 * MB)
    model.will([shell("head -c 3000000 /dev/urandom > large")], [say("Done.")])
    assert "larger than 2 MB" in error(work(start()))
