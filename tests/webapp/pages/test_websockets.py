import asyncio
import itertools
import json
from contextlib import asynccontextmanager
from functools import partial

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from asgiref.testing import ApplicationCommunicator

from agent_worker.events import Live
from webapp.asgi import application
from webapp.pages import consumers
from webapp.pages.consumers import FORBIDDEN
from webapp.repos.actions import limit_repository
from webapp.threads import actions
from webapp.threads.actions.erasing import erase_thread
from webapp.threads.live import announce
from webapp.threads.live.layer import the_layer
from webapp.threads.live.reader import Related, Watcher, read_all
from webapp.threads.models import Thread


@pytest.fixture
def connect(client):
    @asynccontextmanager
    async def opened(user, path, query="", origin="http://localhost"):
        if user:
            await client.aforce_login(user)
        cookie = "; ".join(f"{name}={each.value}" for name, each in client.cookies.items())
        headers = {"host": "localhost", "origin": origin, "cookie": cookie}
        scope = {"type": "websocket", "path": path, "query_string": query.encode()}
        scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
        socket = ApplicationCommunicator(application, scope)
        await socket.send_input({"type": "websocket.connect"})
        assert (await socket.receive_output(30))["type"] == "websocket.accept"

        async def receive():
            while (message := await socket.receive_output(30)).get("text") == "{}":
                pass
            return message.get("code") or json.loads(message["text"])

        receive.socket = socket
        yield receive
        await socket.send_input({"type": "websocket.disconnect", "code": 1000})
        await socket.wait(30)

    return opened


def test_only_the_team_on_our_own_pages_may_listen(connect, start, owner, outsider):
    path = f"/ws/tasks/{start().pk}/"

    @async_to_sync
    async def first_message(*arguments, **options):
        async with connect(*arguments, **options) as receive:
            return await receive()

    assert first_message(None, path) == first_message(None, "/ws/tasks/") == FORBIDDEN
    assert first_message(outsider, path) == FORBIDDEN
    assert "Do it" not in first_message(outsider, "/ws/tasks/")["list"]
    theirs = f"for_team={outsider.memberships.get().team_id}"
    assert first_message(owner, "/ws/tasks/", theirs) == FORBIDDEN
    assert first_message(owner, path, origin="http://localhost:81") == FORBIDDEN
    assert "Do it" in first_message(owner, path, "after=junk")["entries"][0]["html"]


def test_live_text_goes_sealed_to_its_watchers_alone_and_survives_a_loss(
    connect, start, owner, monkeypatch
):
    thread, unwatched, sent, layer = start(), start(), [], the_layer()
    send = layer.send

    async def lose_the_second(channel, message):
        is_text = "live " in message.get("news", "")
        sent.extend([message] if is_text else [])
        if not (is_text and len(sent) == 2):
            await send(channel, message)

    monkeypatch.setattr(layer, "send", lose_the_second)

    async def keep_writing():
        for count in itertools.count(1):
            for each in (thread, unwatched):
                announce.show_live(each, 1, [Live("message", " ".join(words[:count]))])
            await asyncio.sleep(0.03)

    @async_to_sync
    async def listen():
        async with connect(owner, f"/ws/tasks/{thread.pk}/") as receive:
            writing, shown = asyncio.create_task(keep_writing()), ""
            while len(sent) < 5 or "private9" not in shown:
                shown = (await receive()).get("live", shown)
            writing.cancel()
            return shown

    words = [f"private{number}" for number in range(1000)]
    assert " ".join(words[:10]) in listen()
    assert str(thread.pk) in str(sent)
    assert str(unwatched.pk) not in str(sent)
    assert "private" not in str(sent)


def test_a_socket_resumes_from_its_cursor_and_ends_with_the_membership(connect, start, member):
    thread = start()
    actions.send_message(member, thread, "Second")

    @async_to_sync
    async def listen():
        async with connect(member, f"/ws/tasks/{thread.pk}/", "after=1") as receive:
            assert [entry["id"] for entry in (await receive())["entries"]] == ["event-2"]
            await sync_to_async(actions.send_message)(member, thread, "Third")
            assert [entry["id"] for entry in (await receive())["entries"]] == ["event-3"]
            await member.memberships.all().adelete()
            assert await receive() == FORBIDDEN

    listen()


def test_a_socket_ends_when_its_session_does(connect, client, start, member):
    thread = start()

    @async_to_sync
    async def listen():
        async with connect(member, f"/ws/tasks/{thread.pk}/") as receive:
            await receive()
            await client.alogout()
            assert await receive() == FORBIDDEN

    listen()


def test_an_open_page_hears_of_an_erasure_and_of_a_limit(connect, start, owner, member, repository):
    thread = start()

    @async_to_sync
    async def message_after(user, action):
        async with connect(user, f"/ws/tasks/{thread.pk}/") as receive:
            await receive()
            await sync_to_async(action)()
            return await receive()

    limit = partial(limit_repository, owner, repository, limited=True, members=[])
    assert message_after(member, limit) == FORBIDDEN
    assert message_after(owner, partial(erase_thread, owner, thread)) == {"erased": True}


def test_a_socket_that_keeps_talking_is_closed(connect, start, owner, monkeypatch):
    monkeypatch.setattr(consumers, "MAX_MESSAGES_PER_MINUTE", 2)
    path = f"/ws/tasks/{start().pk}/"

    @async_to_sync
    async def talk():
        async with connect(owner, path) as receive:
            await receive()
            for _ in range(6):  # Enough, even if a minute ends among them.
                await receive.socket.send_input({"type": "websocket.receive", "text": "{}"})
            return await receive()

    assert talk() == consumers.TOO_MANY


def test_many_pages_share_their_queries(
    client, start, owner, django_assert_num_queries, monkeypatch
):
    monkeypatch.setattr("webapp.threads.live.reader.ACCESS_SECONDS", 600)
    monkeypatch.setattr("webapp.threads.live.reader.HEAD_SECONDS", 600)
    threads = [start(), start(), start()]
    client.force_login(owner)
    watchers = [Watcher(owner, client.session.session_key, each.pk, 0) for each in threads * 20]
    Thread.objects.update(status="running")
    related = Related()
    with django_assert_num_queries(6):
        assert all(reading.cursor == 1 and reading.head for reading in read_all(watchers, related))
    for each in watchers:
        each.cursor = 1
    with django_assert_num_queries(1):
        assert not any(each.entries or each.head for each in read_all(watchers, related))
