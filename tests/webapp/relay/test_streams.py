import asyncio
import os
import queue
import threading
from contextlib import closing, suppress
from uuid import uuid4

import pytest
import redis

from agent_worker.errors import TreadleError
from tests.support import eventually, servers
from webapp.relay import ends, exchange
from webapp.relay.stream import CHUNK, WINDOW, RelayError, Unreachable
from webapp.sealing import Key

THREAD, KEY = uuid4(), Key(os.urandom(32))


class Worker:
    def __init__(self):
        self.address, self.held = uuid4().hex, queue.SimpleQueue()
        self.release = threading.Event()
        self.listener = ends.Listener(self.address, {THREAD: (KEY, self.answer)}.get).start()

    def answer(self, service, request, stream):
        stream.send_json(request)
        if service == "echo":
            while data := stream.recv():
                stream.sendall(data)
        elif service == "hold":
            self.held.put(stream)
            self.release.wait(60)
        elif service == "refuse":
            raise TreadleError("There is no such file.")

    def call(self, service, thread=THREAD, **request):
        return ends.call(self.address, thread, KEY, service, request)


@pytest.fixture(scope="module")
def redis_server():
    with servers.redis_server() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture
def distant(redis_url, settings, monkeypatch):
    """A worker that can be reached only through Redis."""
    monkeypatch.setattr(settings.CONFIG, "redis_url", redis_url)
    monkeypatch.setattr(exchange, "BEAT_SECONDS", 0.05)
    worker = Worker()
    del ends._listeners[worker.address]
    assert worker.listener._exchange.subscribed.wait(30)
    yield worker
    worker.release.set()
    worker.listener.stop()
    while ends._exchanges:
        ends._exchanges.popitem()[1].stop()


@pytest.fixture
def near():
    worker = Worker()
    yield worker
    worker.release.set()
    worker.listener.stop()


@pytest.fixture(params=["near", "distant"])
def worker(request):
    return request.getfixturevalue(request.param)


def test_far_more_than_a_window_goes_both_ways_unchanged(worker):
    data = os.urandom(10 * WINDOW + 1)

    async def echo():
        async with ends.acall(worker.address, THREAD, KEY, "echo", {"a": "é"}) as stream:
            assert await stream.arecv_json() == {"a": "é"}
            sending, back = asyncio.create_task(stream.asendall(data)), b""
            while len(back) < len(data):
                back += await stream.arecv(50_000)
            await sending
            return back

    assert asyncio.run(echo()) == data


def test_a_sender_waits_for_a_reader_and_holds_up_no_other_stream(worker):
    with worker.call("hold") as stream:
        stream.recv_json()
        sent = 0
        while stream._write(bytes(CHUNK)):
            sent += CHUNK
        assert 0 < sent <= WINDOW
        with worker.call("echo", n=1) as other:
            assert other.recv_json() == {"n": 1}
    theirs = worker.held.get()
    assert sum(map(len, iter(theirs.recv, b""))) == sent


def test_an_end_a_refusal_and_a_missing_sandbox_can_be_told_apart(worker):
    with worker.call("end") as stream:
        assert (stream.recv_json(), stream.recv()) == ({}, b"")
    with worker.call("refuse") as stream:
        assert stream.recv_json() == {}
        with pytest.raises(RelayError, match="no such file"):
            stream.recv()
    with pytest.raises(Unreachable, match="not running"), worker.call("echo", uuid4()):
        pass


def test_both_ends_learn_that_a_worker_has_gone(distant):
    with distant.call("hold") as stream:
        stream.recv_json()
        distant.listener.stop()
        for end in (stream, distant.held.get()):
            with pytest.raises(Unreachable, match="was lost"):
                end.recv()
    with pytest.raises(Unreachable), distant.call("echo"):
        pass


def test_a_restart_of_redis_ends_open_streams_and_new_ones_work(distant, redis_server):
    with distant.call("hold") as stream:
        stream.recv_json()
        redis_server.restart()
        with pytest.raises(Unreachable):
            stream.recv()

    def answers():
        with suppress(Unreachable), distant.call("end", n=1) as again:
            return again.recv_json()

    assert eventually(answers) == {"n": 1}


def test_a_frozen_worker_is_given_up(distant, monkeypatch):
    with distant.call("hold") as stream:
        stream.recv_json()
        distant.listener._exchange._unsent.put(lambda: distant.release.wait(60))
        monkeypatch.setattr(exchange, "SILENCE_SECONDS", 0.3)
        with pytest.raises(Unreachable):
            stream.recv()


def test_redis_sees_no_content_and_a_repeated_message_is_not_read(distant, redis_url):
    with redis.Redis.from_url(redis_url) as client, closing(client.pubsub()) as watcher:
        watcher.psubscribe("*")
        watcher.get_message(timeout=30)
        with distant.call("hold", path="payroll.py") as stream:
            stream.recv_json()
            stream.sendall(b"payroll" * 1000)
            seen = [watcher.get_message(timeout=30)]
            while len(seen[-1]["data"]) < 7000:
                seen.append(watcher.get_message(timeout=30))
            assert not [each for each in seen if b"payroll" in each["data"]]
            assert client.keys() == []

            client.publish(seen[-1]["channel"], seen[-1]["data"])
            theirs = distant.held.get()
            assert theirs.recv() == b"payroll" * 1000
            with pytest.raises(Unreachable):
                theirs.recv()
