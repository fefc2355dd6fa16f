"""A preview's host, through a real server, with Django as the app in the sandbox."""

import os
import socket
import sys
import threading
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
import uvicorn
from django.test import Client
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from agent_worker.sandbox.protocol import Command
from agent_worker.sandbox.toolchains import Toolchain
from agent_worker.scripted.replies import say
from tests.support import eventually
from tests.support.api import Api
from tests.support.runners import PACKAGES
from webapp.accounts.models import AuditEntry
from webapp.asgi import application
from webapp.previews import gateway
from webapp.previews.passes import COOKIE
from webapp.threads.actions.erasing import erase_thread
from webapp.workers.kept.registry import registry

PORT = 8001
OWN = {"Sec-Fetch-Site": "same-origin"}


@pytest.fixture
def address(settings, monkeypatch):
    monkeypatch.setattr(gateway, "ACCESS_SECONDS", 0.05)
    listener = socket.create_server(("127.0.0.1", 0))
    settings.SITE_URL = f"http://127.0.0.1:{listener.getsockname()[1]}"
    config = uvicorn.Config(
        application, lifespan="off", log_config=None, timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    serving = threading.Thread(target=server.run, args=[[listener]])
    serving.start()
    yield listener.getsockname()
    server.should_exit = True
    serving.join()


@pytest.fixture
def thread(look, model, repository, start, work, monkeypatch):
    """A task whose sandbox runs shop.py, and listens on a database's port too."""
    base = Path(sys.base_prefix).resolve()
    ours = Toolchain("ours", [PACKAGES] if base == Path("/usr") else [PACKAGES, base], [])
    monkeypatch.setattr("webapp.workers.workspace.sandboxes.find_toolchains", lambda _: [ours])
    repository.toolchains = ["ours"]
    repository.save()
    model.will([say("Done.")])
    made = work(start())
    source = "import socket; db = socket.create_server(('', 5432))\n"
    source += Path(__file__).with_name("shop.py").read_text()
    python = "{}/bin/python{}.{}".format(base, *sys.version_info)
    sandbox = registry.get(made.pk).sandbox
    sandbox.start(Command([python, "-c", source], 600, env={"PYTHONPATH": str(PACKAGES)}))
    eventually(lambda: PORT in sandbox.ports(), 60)
    return made


class Visitor:
    """Does what a browser does to get into a preview."""

    def __init__(self, address, user, thread, port=PORT, dest="document"):
        self.address, self.treadle = address, Client(HTTP_HOST="{}:{}".format(*address))
        self.treadle.force_login(user)
        self.page = f"/tasks/{thread.pk}/previews/{port}/"
        opening = self.treadle.get(self.page, headers=OWN | {"Sec-Fetch-Dest": dest})
        self.ticket = httpx.URL(opening.url)
        self.host, self.cookie = self.ticket.netloc.decode(), ""
        self.origin = f"http://{self.host}"
        self.entered = self.get(self.ticket.raw_path.decode())
        self.cookie = self.entered.headers["set-cookie"].partition(";")[0]

    def stream(self, path, headers=None, method="GET", **options):
        sent = OWN | {"Host": self.host, "Cookie": self.cookie} | (headers or {})
        url = "http://{}:{}".format(*self.address) + path
        plain = {"trust_env": False, "verify": False, "timeout": 30}
        return httpx.stream(method, url, headers=sent, **plain, **options)

    def get(self, path, headers=None, **options):
        with self.stream(path, headers, **options) as response:
            response.read()
            return response

    def websocket(self, origin=None):
        return connect(
            f"ws://{self.host}/",
            sock=socket.create_connection(self.address),
            origin=origin or self.origin,
            subprotocols=["other", "chat"],
            additional_headers={"Cookie": self.cookie},
        )


def test_an_app_works_unchanged_and_commands_nothing_beyond_its_host(address, owner, thread):
    visitor, kept = Visitor(address, owner, thread, dest="iframe"), registry.get(thread.pk)
    origin = f"http://{PORT}-{thread.pk.hex}.localhost:{address[1]}"
    api = Api(owner, "read")
    api.client.defaults["HTTP_HOST"] = f"localhost:{address[1]}"
    assert api.get(f"tasks/{thread.pk}/previews") == {
        "items": [{"port": PORT, "url": f"{origin}/"}]
    }
    assert visitor.entered.headers["refresh"] == f"0; url={origin}/"

    first = visitor.get("/echo?q=%2F%C3%A9", {"X-Forwarded-Email": "a@example.test"})
    assert first.json()["path"] == "/echo?q=%2F%C3%A9"
    assert first.json()["headers"]["host"] == f"localhost:{PORT}"
    assert not {"cookie", "x-forwarded-email"} & set(first.json()["headers"])
    csrf = first.headers["set-cookie"].partition(";")[0]
    form = {"Origin": origin, "Cookie": f"{visitor.cookie}; {csrf}"}
    body = os.urandom(3_000_000)
    for content in (body, iter([body[:5], body[5:]])):
        signed = form | {"X-CSRFToken": first.json()["token"]}
        posted = visitor.get("/echo", signed, method="POST", content=content).json()
        assert (posted["size"], posted["headers"]["cookie"]) == (len(body), csrf)
    assert "CSRF" in visitor.get("/echo", form, method="POST").text
    assert visitor.get("/moved").headers["location"] == f"{origin}/echo?a=1"
    assert visitor.get("/echo", method="HEAD").status_code == 200

    greedy = visitor.get("/greedy").headers
    assert greedy.get_list("set-cookie") == ["wide=1; Path=/; Secure; SameSite=None; Partitioned"]
    assert greedy["cache-control"] == "no-store"
    assert not {"x-accel-redirect", "clear-site-data", "x-frame-options"} & set(greedy)
    framing = f"frame-ancestors 'self' http://127.0.0.1:{address[1]}"
    assert greedy.get_list("content-security-policy") == [framing, "img-src 'self'"]

    with visitor.websocket() as chat:
        assert (chat.subprotocol, chat.recv(30)) == ("chat", f"http://localhost:{PORT}")
        assert kept.is_in_use
        for message in ("é", body[:900_000]):
            chat.send(message)
            assert chat.recv(30) == message
        chat.send("bye")
        with pytest.raises(ConnectionClosed, match=r"4001.*Bye"):
            chat.recv(30)
    with visitor.stream("/endless") as response:
        assert next(response.iter_lines()) == "first"
    eventually(lambda: not kept.is_in_use)
    used_at = kept.used_at
    for watching, counts in (("", False), (PORT, True)):
        listed = visitor.treadle.get(f"/tasks/{thread.pk}/previews/?watching={watching}")
        assert listed.json() == {"ports": [PORT]}
        eventually(lambda: not kept.is_in_use)
        assert (kept.used_at > used_at) == counts

    assert "Nothing answered" in Visitor(address, owner, thread, 8002).get("/").text
    assert "a database's" in Visitor(address, owner, thread, 5432).get("/").text
    with visitor.stream("/endless") as response:
        kept.end("It was ended.")
        with pytest.raises(httpx.RemoteProtocolError):
            response.read()
    eventually(lambda: "is not running" in visitor.get("/echo").text)
    assert api.get(f"tasks/{thread.pk}/previews") == {"items": []}


def test_a_preview_opens_only_to_its_own_pages_while_the_person_may_see_the_task(
    address, owner, admin, member, viewer, thread
):
    visitor = Visitor(address, admin, thread)
    assert AuditEntry.objects.filter(actor=admin, action="transcript.opened").exists()
    other_port = visitor.host.replace(str(PORT), "8002", 1)
    other_task = visitor.host.replace(thread.pk.hex, uuid4().hex)
    session = visitor.treadle.cookies["treadle_session"].value
    for refused in (
        {"Cookie": f"treadle_session={session}"},
        {"Cookie": f"{COOKIE}=nonsense"},
        {"Cookie": f"{COOKIE}={visitor.ticket.query.decode()}"},
        {"Host": other_port},
        {"Host": other_task},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": ""},
        {"Sec-Fetch-Site": "none", "Sec-Fetch-Dest": "document", "Sec-Purpose": "prefetch"},
        {"Service-Worker": "script"},
    ):
        assert visitor.get("/echo", refused).status_code == 403, refused
    assert visitor.get(visitor.ticket.raw_path.decode()).status_code == 403
    assert visitor.get("/accounts/login/").status_code == 404  # The app's answer.
    with pytest.raises(InvalidStatus):
        visitor.websocket(f"http://{other_task}")

    linked = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}
    back = httpx.URL(visitor.get("/echo?a=1", linked).headers["location"])
    assert (back.path, back.params["path"]) == (visitor.page, "/echo?a=1")
    assert (
        b"Open the preview" in visitor.treadle.get(back.raw_path.decode(), headers=linked).content
    )

    looking = Visitor(address, viewer, thread)
    assert looking.get("/echo").status_code == 200
    assert "Viewers can look" in looking.get("/echo", method="POST").text
    with looking.websocket() as chat:
        chat.recv(30)
        chat.send("bye")
        assert chat.ping().wait(30)
        looking.treadle.logout()
        with pytest.raises(ConnectionClosed, match="1001"):
            chat.recv(30)

    for each, ending in (
        (Visitor(address, member, thread), member.memberships.all().delete),
        (visitor, lambda: erase_thread(owner, thread)),
    ):
        with each.stream("/endless") as response:
            assert response.status_code == 200
            ending()
            with pytest.raises(httpx.RemoteProtocolError):
                response.read()
        eventually(lambda each=each: each.get("/echo").status_code == 403)
    assert looking.get("/echo").status_code == 403
