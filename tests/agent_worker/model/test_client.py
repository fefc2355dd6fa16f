import logging
import re
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_worker.history import items
from agent_worker.history.window import RequestConfig, Window
from agent_worker.lib.network import tls_context
from agent_worker.lib.stop import Reason, Stop, Stopped
from agent_worker.limits import LimitReached
from agent_worker.model.client import ModelClient, RequestGuard
from agent_worker.model.endpoint import Endpoint
from agent_worker.model.errors import (
    Busy,
    ProviderError,
    SafetyStop,
    Stalled,
    Transient,
    Unreachable,
)
from agent_worker.model.protocols import encode_request, responses
from agent_worker.sandbox.addresses import clean_private_rule
from agent_worker.sandbox.egress import guard_proxy
from agent_worker.scripted.replies import Events, Refusal, say, stream
from tests.support import eventually, free_port, servers
from tests.support.model import API_KEY, FakeModel, Held

WINDOW = Window(1, RequestConfig("test", {"store": False}))


def respond(url, key=API_KEY, stop=None, show=lambda live: None, **options):
    client = ModelClient(Endpoint(url, key), stop or Stop(), first_delay=0.0001, **options)
    return client.respond(WINDOW, show)


def test_passing_failures_are_retried_and_the_wait_is_shown(model):
    broken = Events(list(stream([say("lost")]))[:-1])
    limited = Refusal(429, "Slow down", headers={"retry-after-ms": "500"})
    model.will(Refusal(500, "Oops"), broken, limited, [say("kept")])
    shown = []
    reply = respond(model.url, show=shown.extend)
    assert [item.text for item in reply.items] == ["kept"]
    assert any("broke off" in live.text for live in shown)
    assert any("HTTP 429: Slow down" in live.text for live in shown)
    assert sum(live.kind == "waiting" for live in shown) == 3


def test_retries_end(model):
    model.will(*[Refusal(500, "Oops")] * (Transient.retries + 1))
    with pytest.raises(Transient, match="HTTP 500: Oops"):
        respond(model.url)
    assert not model.answers


def test_a_silent_provider_is_asked_again(model):
    silent = Held([say("never")], before="never")
    model.will(silent, [say("second")])
    assert respond(model.url, idle_seconds=1).items[0].text == "second"
    silent.release.set()


def test_a_wrong_key_is_not_retried(model):
    shown = []
    with pytest.raises(ProviderError, match="rejected the API key"):
        respond(model.url, key="wrong", show=shown.extend)
    assert not shown


def test_an_unreachable_endpoint_is_named():
    port = free_port()
    with pytest.raises(Unreachable, match=f"127.0.0.1:{port} cannot be reached .*refused"):
        respond(f"http://127.0.0.1:{port}/v1")


def test_a_wrong_path_points_at_the_base_url(model):
    with pytest.raises(ProviderError, match="usually ends in /v1"):
        respond(model.url.removesuffix("/v1"))


def test_a_stop_ends_a_request_that_hangs(model):
    hanging, stop = Held([say("never")], before="never"), Stop()
    model.will(hanging)
    threading.Thread(
        target=lambda: hanging.reached.wait() and stop.request(Reason.CANCELLED)
    ).start()
    with pytest.raises(Stopped):
        respond(model.url, stop=stop)
    hanging.release.set()


def test_a_stream_left_open_after_its_last_event_holds_nothing_up(model):
    over = threading.Event()

    def lingering():
        yield from stream([say("done")])
        over.wait()

    model.will(Events(lingering()))
    assert respond(model.url).items[0].text == "done"
    over.set()


def test_a_rate_limit_is_waited_out_more_often_than_a_failure_is_retried(model):
    model.will(*[Refusal(429, "Slow down")] * (2 * Transient.retries), [say("at last")])
    assert respond(model.url).items[0].text == "at last"


class Recording(RequestGuard):
    """Notes how long others are asked to wait, and ends a wait after so many seconds' checks."""

    def __init__(self, checks=1000):
        self.shared, self.checks = [], checks

    def provider_busy(self, seconds):
        self.shared.append(seconds)

    def while_waiting(self):
        self.checks -= 1
        if self.checks < 0:
            raise LimitReached("Time is up.")


def test_a_rate_limit_that_never_clears_ends_and_holds_others_back_only_once(model, monkeypatch):
    monkeypatch.setattr("agent_worker.model.client.BUSY_SECONDS", 0.2)
    model.script, guard = lambda request: Refusal(429, "Top up first"), Recording()
    with pytest.raises(Busy, match="Top up first"):
        respond(model.url, guard=guard)
    assert len(guard.shared) == 1


def test_waits_grow_even_if_the_provider_keeps_naming_a_tiny_one(model, monkeypatch):
    waits = []
    monkeypatch.setattr(ModelClient, "_wait", lambda self, seconds, *_: waits.append(seconds))
    model.will(*[Refusal(429, "Try again in 0.2ms.")] * 9, [say("at last")])
    respond(model.url)
    assert waits[0] == pytest.approx(0.0002)
    assert waits[-1] > 100 * waits[0]


def test_a_worker_that_shuts_down_does_not_sit_out_a_wait(model):
    model.will(Refusal(429, "Slow down", headers={"retry-after": "200"}))
    (stop := Stop()).hand_over_after_step()
    with pytest.raises(Stopped, match="HANDOVER"):
        respond(model.url, stop=stop, guard=Recording(checks=0))


def test_a_wait_of_hours_fails_at_once_and_holds_nobody_back(model):
    model.will(Refusal(429, "Retry after 86400 seconds."))
    with pytest.raises(Busy, match="86400"):
        respond(model.url, guard=(guard := Recording()))
    assert (guard.shared, len(model.requests)) == ([], 1)


def test_a_limit_ends_a_long_wait_whose_reason_is_shown_once_and_masked(model):
    model.will(Refusal(429, f"Not for {API_KEY}", headers={"retry-after": "200"}))
    shown, notices, guard = [], [], Recording(checks=0)
    with pytest.raises(LimitReached):
        respond(model.url, guard=guard, show=shown.extend, notify=notices.append)
    assert shown[0].text == "Trying again in 200 s."
    assert "Not for [secret: API key]" in notices[0]
    assert not guard.shared


@pytest.mark.parametrize(
    ("event", "checks", "error", "requests"),
    [
        ({"type": "ping"}, 0, LimitReached, 1),
        ({"type": "ping"}, 1000, Stalled, 2),
        ({"type": "response.output_text.delta", "delta": "more"}, 1000, ProviderError, 1),
    ],
    ids=["a limit", "keep-alives", "endless text"],
)
def test_a_reply_that_would_never_end_is_ended(model, monkeypatch, event, checks, error, requests):
    monkeypatch.setattr("agent_worker.model.transport.WATCH_SECONDS", 0.02)
    if error is not LimitReached:
        factor = "STALL_FACTOR" if error is Stalled else "REPLY_FACTOR"
        monkeypatch.setattr(f"agent_worker.model.progress.{factor}", 0.0005)

    def endless():
        while True:
            yield event
            time.sleep(0.005)

    model.script, attempts = lambda request: Events(endless()), []
    guard = Recording(checks)
    guard.before_request = lambda config: attempts.append(config) or 0
    with pytest.raises(error) as caught:
        respond(model.url, guard=guard)
    assert (type(caught.value), len(attempts)) == (error, requests)


def test_a_safety_stop_in_a_stream_is_not_retried(model):
    error = {"code": "misalignment_policy_violation", "message": "It hid its work."}
    model.will(Events([{"type": "response.failed", "response": {"error": error}}]))
    with pytest.raises(SafetyStop, match="It hid its work"):
        respond(model.url)
    assert len(model.requests) == 1


def test_an_error_too_large_to_hold_is_refused(model, monkeypatch):
    monkeypatch.setattr("agent_worker.model.body.MAX_EVENT_BYTES", 1024**2)
    model.will(Refusal(500, "x" * 2**21))
    with pytest.raises(ProviderError, match="larger than 1 MB"):
        respond(model.url)


def test_a_stop_hangs_up_so_that_the_provider_stops_writing(model):
    stop, ended = Stop(), threading.Event()

    def endless():
        try:
            while True:
                yield {"type": "response.output_text.delta", "delta": "more "}
        finally:
            ended.set()

    model.will(lambda request: Events(endless()))
    with pytest.raises(Stopped):
        respond(model.url, stop=stop, show=lambda live: stop.request(Reason.CANCELLED))
    assert ended.wait(30)


def test_more_streams_than_a_default_pool_holds_run_at_once(model):
    count = 110
    all_open = threading.Barrier(count, timeout=60)

    def held():
        yield {"type": "response.created"}
        all_open.wait()
        yield from stream([say("Done.")])

    model.script = lambda request: Events(held())
    with ThreadPoolExecutor(count) as pool:
        replies = pool.map(lambda _: respond(model.url, retry=False).text, range(count))
    assert list(replies) == ["Done."] * count


def test_connections_are_used_again(model):
    handlers = []  # The server has a thread for each connection.
    model.script = lambda request: handlers.append(threading.current_thread()) or [say("Done.")]

    def reused():
        respond(model.url)
        return len(set(handlers)) < len(handlers)

    eventually(reused)


def test_no_cookie_is_kept_no_redirect_is_followed_and_no_address_is_logged(model, caplog):
    caplog.set_level(logging.INFO)
    headers = {"Set-Cookie": "team=ours", "Location": f"{model.url}/responses"}
    model.will(Refusal(307, "Moved.", headers=headers), [say("Done.")])
    with pytest.raises(ProviderError, match="HTTP 307"):
        respond(model.url)
    respond(model.url)
    assert "cookie" not in map(str.lower, model.last_head[1])
    assert model.url not in caplog.text


def test_a_step_encodes_only_its_new_items(model, monkeypatch):
    encoded, extend = [], responses.Encoder.extend
    monkeypatch.setattr(
        responses.Encoder, "extend", lambda self, new: extend(self, new) or encoded.append(len(new))
    )
    client, window = ModelClient(Endpoint(model.url, API_KEY), Stop()), Window(1, WINDOW.config)
    for text in "abc":
        model.will([say("Done.")])
        window.extend([items.message("user", text)])
        reply = client.respond(window, lambda live: None)
    assert encoded == [1, 1, 1]
    assert reply.request == encode_request(window)


def test_the_guard_is_asked_before_every_attempt_and_can_refuse(model):
    class Once(RequestGuard):
        def before_request(self, config):
            if model.requests:
                raise LimitReached("No more.")
            return 0

    model.will(Refusal(500, "Oops"))
    with pytest.raises(LimitReached):
        respond(model.url, guard=Once())
    assert len(model.requests) == 1


def test_a_single_question_has_no_tools(model):
    model.will(Events(stream([say("One."), say("Two.")])))
    client = ModelClient(Endpoint(model.url, API_KEY), Stop())
    config = client.protocol.question_config("m", "Be brief.")
    reply = client.respond(Window(0, config, [items.message("user", "Why?")]), lambda live: None)
    assert reply.text == "One.\n\nTwo."
    assert reply.request == (
        b'{"model":"m","instructions":"Be brief.","store":false,"stream":true,"input":'
        b'[{"type":"message","role":"user","content":[{"type":"input_text","text":"Why?"}]}]}'
    )


@pytest.mark.parametrize("scheme", ["http", "ftp"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(scheme):
    proxy = f"{scheme}://me:hunter2@127.0.0.1:{free_port()}"
    endpoint = Endpoint(f"http://127.0.0.1:{free_port()}/v1", proxy=proxy, query={"key": "hunter2"})
    with pytest.raises(Unreachable, match="its proxy") as refusal:
        ModelClient(endpoint, Stop(), retry=False).respond(WINDOW, lambda live: None)
    assert "hunter2" not in str(refusal.value)


@pytest.fixture
def over_tls(tmp_path):
    model, certificate = FakeModel(), servers.make_certificate(tmp_path / "server.pem")
    servers.HttpServer.use_tls(model, certificate)
    model.url = model.url.replace("http:", "https:")
    with model:
        yield model, certificate
    tls_context.cache_clear()


def test_a_companys_certificate_is_refused_until_it_is_trusted(over_tls, monkeypatch):
    model, certificate = over_tls
    with pytest.raises(ProviderError, match=r"is not trusted .* TREADLE_CA_FILE"):
        respond(model.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    tls_context.cache_clear()
    model.will([say("Trusted.")])
    assert respond(model.url).items[0].text == "Trusted."


@pytest.mark.parametrize("tls", [False, True])
def test_the_guard_lets_through_only_a_listed_private_host(model, over_tls, monkeypatch, tls):
    model = over_tls[0] if tls else model
    monkeypatch.setenv("SSL_CERT_FILE", str(over_tls[1]))
    tls_context.cache_clear()

    def ask(*listed):
        endpoint = Endpoint(model.url, API_KEY, proxy=guard_proxy(listed))
        return ModelClient(endpoint, Stop(), retry=False).respond(WINDOW, lambda live: None)

    for text in map(str, range(10)):
        model.will([say(text)])
        assert ask(f"127.0.0.1:{model.server_port}").items[0].text == text
    with pytest.raises(ProviderError, match="is a private address"):
        ask()


def test_the_guard_is_told_an_ipv6_address_in_a_form_that_it_can_read():
    endpoint = Endpoint(f"http://[::1]:{free_port()}/v1", proxy=guard_proxy(()))
    with pytest.raises(ProviderError, match="::1 is a private address"):
        ModelClient(endpoint, Stop(), retry=False).respond(WINDOW, lambda live: None)


def test_https_to_an_ipv6_address_works_directly_and_through_the_guard(tmp_path, monkeypatch):
    class OnIpv6(FakeModel):
        address_family = socket.AF_INET6

        def server_bind(self):
            self.server_address = ("::1", 0)
            super().server_bind()

    model, certificate = OnIpv6(), servers.make_certificate(tmp_path / "server.pem", "::1")
    servers.HttpServer.use_tls(model, certificate)
    trust = ssl.create_default_context(cafile=certificate)
    monkeypatch.setattr("agent_worker.model.pool.tls_context", lambda: trust)
    place = f"[::1]:{model.server_port}"

    def ask(proxy):
        endpoint = Endpoint(f"https://{place}/v1", API_KEY, proxy=proxy)
        return ModelClient(endpoint, Stop(), retry=False).respond(WINDOW, lambda live: None).text

    with model:
        model.will([say("Direct.")], [say("Tunnelled.")])
        assert ask(None) == "Direct."
        assert ask(guard_proxy((clean_private_rule(place),))) == "Tunnelled."
        with pytest.raises(ProviderError, match=re.escape(f"can list {place} in")):
            ask(guard_proxy(()))
