"""Answers that only a server which writes its own bytes can give."""

import gzip
import json
import socketserver
import subprocess
import sys
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from http.client import parse_headers
from types import SimpleNamespace

import pytest

from agent_worker.lib.stop import Stop
from agent_worker.model import pool
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.errors import ProviderError, Transient, Unreachable
from agent_worker.model.protocols.responses import Reader
from agent_worker.model.transport import Route
from agent_worker.scripted.replies import say, stream
from tests.support import ROOT, eventually

SECRET = "hunter2-hunter2"


@contextmanager
def answering(*answers):
    """Yields the address of a server that gives these answers in turn, and the requests' heads.

    An answer is bytes, or a list of pieces to send with pauses. The last one is repeated.
    """
    heads = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            if self.rfile.peek(1).startswith(b"\x16"):  # A TLS handshake.
                self.rfile.read1()
            else:
                line, headers = self.rfile.readline().decode(), parse_headers(self.rfile)
                heads.append((line, headers))
                self.rfile.read(int(headers.get("Content-Length", 0)))
            data = answers[min(len(heads), len(answers)) - 1]
            for number, piece in enumerate(data if isinstance(data, list) else [data]):
                time.sleep(0.2 * number)
                self.wfile.write(piece)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", heads
        finally:
            server.shutdown()


def events(text="Hi"):
    lines = (f"data: {json.dumps(each, ensure_ascii=False)}\n\n" for each in stream([say(text)]))
    return "".join(lines).encode()


def ok(body, *headers):
    return "\r\n".join(["HTTP/1.1 200 OK", "Connection: close", *headers, "", ""]).encode() + body


def post(url, **options):
    route = Route(Endpoint(url, SECRET, **options), "responses", 30)
    return route.post(b"{}", Reader(lambda live: None), Stop(), lambda: None)


def reply_to(data):
    with answering(data) as (place, _):
        return post(f"http://{place}", query={"key": SECRET})


@pytest.mark.parametrize(
    "headers",
    [
        ["Content-Type: text/event-stream; charset=latin-1"],
        ["Content-Type: application/json", "Content-Type: text/event-stream"],
        [],
    ],
)
def test_a_stream_is_utf8_and_only_cr_and_lf_end_its_lines(headers):
    text = "é\u2028a\u2029b\x85c\fd\ve"
    assert reply_to(ok(events(text), *headers)).items[0].text == text


def test_a_compressed_stream_is_read_and_counts_at_its_unpacked_size(monkeypatch):
    monkeypatch.setattr("agent_worker.model.body.MAX_EVENT_BYTES", 1024**2)
    packed, once = gzip.compress(events()), "Content-Encoding: gzip"
    assert reply_to(ok(packed, once)).text == "Hi"
    with pytest.raises(ProviderError, match="larger than 1 MB"):
        reply_to(ok(gzip.compress(b"x" * 2**23), once))
    for twice in (["Content-Encoding: gzip, gzip"], [once, once]):
        with pytest.raises(ProviderError, match="more than once"):
            reply_to(ok(gzip.compress(packed), *twice))


def test_a_gateways_long_and_many_headers_are_taken():
    many = [f"X-Hop-{number}: 1" for number in range(200)]
    assert reply_to(ok(events(), f"Set-Cookie: a={'x' * 30_000}", *many)).text == "Hi"


@pytest.mark.parametrize(
    "data",
    [
        b"",
        [ok(b"5\r\ndata:\r\n", "Transfer-Encoding: chunked"), b"HTTP/1.1 500 Oops\r\n\r\n"],
        ok(b"ff\r\ndata:", "Transfer-Encoding: chunked"),
        ok(b"data: ", "Content-Length: 100"),
        ok(b"not gzip", "Content-Encoding: gzip"),
    ],
    ids=["nothing", "bad chunk", "cut chunk", "cut body", "bad gzip"],
)
def test_a_broken_answer_is_worth_a_retry_and_quotes_no_address(data, monkeypatch):
    monkeypatch.setattr("agent_worker.model.transport.WATCH_SECONDS", 0.05)
    with pytest.raises(Transient, match="connection to the provider broke") as caught:
        reply_to(data)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"SSH-2.0-OpenSSH\r\n\r\n", "Bad status line"),
        (ok(b"0\r\n\r\n", "Content-Length: 5", "Transfer-Encoding: chunked"), "Content-Length"),
    ],
)
def test_an_answer_that_breaks_the_rules_of_http_is_named(data, fault):
    with pytest.raises(Transient, match=f"not valid HTTP .*{fault}"):
        reply_to(data)


def test_a_request_whose_connection_closes_at_once_is_sent_again_but_only_once(monkeypatch):
    monkeypatch.setattr("agent_worker.model.pool.RESEND_SECONDS", 60)
    with answering(b"", ok(events())) as (place, _):
        assert post(f"http://{place}").text == "Hi"
    for seconds, requests in [(60, 2), (0, 1)]:
        monkeypatch.setattr("agent_worker.model.pool.RESEND_SECONDS", seconds)
        with answering(b"") as (place, heads), pytest.raises(Transient):
            post(f"http://{place}")
        assert len(heads) == requests


def test_https_to_a_plain_server_says_what_to_change():
    with (
        answering(b"HTTP/1.1 400 Bad Request\r\n\r\n") as (place, _),
        pytest.raises(Unreachable, match="may begin with http://"),
    ):
        post(f"https://{place}")


def test_the_address_and_the_headers_go_out_as_they_were_given():
    with answering(ok(events())) as (place, heads):
        options = {"query": {"q": "a/b c+%"}, "headers": {"user-agent": "ours", "X-Team": "a b"}}
        post(f"http://me:too@{place}/v1/a%20b", **options)
    [(line, headers)] = heads
    assert line.split()[1] == "/v1/a%20b/responses?q=a%2Fb+c%2B%25"
    assert {"Authorization", "X-Team"} <= set(headers.keys())
    assert headers.get_all("User-Agent") == ["ours"]
    assert (headers["Authorization"], headers["X-Team"]) == (f"Bearer {SECRET}", "a b")


@pytest.mark.parametrize("header", [{"X-Team": "a\r\nX-Other: b"}, {"X-Other: b": "c"}])
def test_a_header_that_would_split_the_request_is_refused(header):
    with answering(ok(events())) as (place, heads), pytest.raises(ProviderError, match="header"):
        post(f"http://{place}", headers=header)
    assert not any(headers["X-Other"] for _, headers in heads)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_gets_its_own_password_and_no_key_for_a_tunnel(scheme):
    with answering(b"HTTP/1.1 407 Refus\xe9\r\nContent-Length: 0\r\n\r\n") as (place, heads):
        proxy = f"http://me:p%40%E2%82%AC@{place}"
        with pytest.raises(ProviderError, match="407") as caught:
            post(f"{scheme}://model.invalid/v1", proxy=proxy)
    [(line, headers)] = heads
    assert "model.invalid" in line
    assert str(caught.value).isprintable()
    assert headers["Proxy-Authorization"] == f"Basic {b64encode('me:p@€'.encode()).decode()}"
    assert ("Authorization" in headers) == (scheme == "http")


def test_a_reply_is_whole_when_streams_are_read_in_batches(monkeypatch):
    pauses = []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda s: pauses.append(time.sleep(s)))
    monkeypatch.setattr("agent_worker.model.pool.time", clock)
    assert reply_to(ok(events())).text == "Hi"
    monkeypatch.setattr("agent_worker.model.pool.MANY_STREAMS", 0)
    eventually(lambda: pauses)
    assert reply_to(ok(events("word " * 5000))).text == "word " * 5000


def test_a_watched_reply_does_not_wait_for_those_that_nobody_watches(model):
    model.will([say("Hi")])
    is_held, may_go_on = threading.Event(), threading.Event()

    async def hold_up_the_loop():
        is_held.set()
        return may_go_on.wait(20)

    holding = pool.start(hold_up_the_loop())
    is_held.wait()
    route = Route(Endpoint(model.url, model.api_key), "responses", 30)
    request = json.dumps({"model": "m", "input": [], "store": False, "stream": True}).encode()
    model.strict = False
    reply = route.post(request, Reader(lambda live: None), Stop(), lambda: None, is_watched=True)
    may_go_on.set()
    assert (reply.text, holding.result()) == ("Hi", True)


def test_a_process_that_has_asked_a_model_ends_without_a_word(model):
    model.will([say("Hi")])
    script = f"""
from agent_worker.lib.stop import Stop
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.protocols.responses import Reader
from agent_worker.model.transport import Route
route = Route(Endpoint({model.url!r}, {model.api_key!r}), "responses", 30)
request = b'{{"model": "m", "store": false, "stream": true, "input": []}}'
print(route.post(request, Reader(len), Stop(), str).text)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Hi\n", "")
