"""A real server whose Redis or PostgreSQL is frozen, or whose Redis is not who it should be."""

import httpx
import psycopg
import pytest
import redis

from agent_worker.scripted.replies import say
from tests.support import eventually, free_port, listening, servers

MAKE_TOKEN = """
from webapp.cli.home import open_home
owner = open_home()
from webapp.accounts.access import current_team
from webapp.accounts.actions.tokens import create_token
from webapp.repos.actions import attach_repository
import sys
attach_repository(owner, current_team(owner), sys.argv[1])
print(create_token(owner, current_team(owner), "Laptop", "write"))
"""
TRY_EACH_CLIENT = """
import django
django.setup()
from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from webapp.celery import app
from webapp.operations.probes import _redis
for attempt in (
    lambda: app.send_task("nothing"),
    lambda: async_to_sync(get_channel_layer().group_send)("nobody", {}),
    _redis,
):
    try:
        attempt()
        print("accepted")
    except Exception as error:
        print("refused" if "CERTIFICATE_VERIFY_FAILED" in str(error) else repr(error))
"""


def readiness(server):
    answer = httpx.get(f"{server.url}/readyz", timeout=60)
    return answer.status_code, [name for name, is_ in answer.json().items() if is_ != "ok"]


def test_a_task_is_accepted_while_redis_is_frozen_and_runs_afterwards(install, model, origin):
    broker = install.enter_context(servers.redis_server())
    install.use_model(model)
    token = install.run("-c", MAKE_TOKEN, str(origin), program="python").stdout.strip()
    install.env["REDIS_URL"] = broker.url
    server = install.up()
    signed = {"Authorization": f"Bearer {token}"}
    wish = {"repository": 1, "prompt": "Go"}
    eventually(lambda: readiness(server) == (200, []))
    overheard = install.enter_context(redis.Redis.from_url(broker.url).pubsub())
    overheard.psubscribe("*")

    model.will([say("A private answer")])
    with broker.frozen():
        doctor = install.start("doctor")
        accepted = httpx.post(f"{server.url}/api/v1/tasks", json=wish, headers=signed, timeout=60)
        assert accepted.json()["status"] == "queued"
        assert readiness(server) == (503, ["redis"])
        assert doctor.wait(120) == 1
        assert "FAIL  Queue: Redis cannot be reached" in doctor.log.read_text()

    thread = accepted.json()["id"]
    address = f"{server.url}/api/v1/tasks/{thread}"
    eventually(lambda: httpx.get(address, headers=signed, timeout=60).json()["answer"], 90)
    assert readiness(server) == (200, [])
    messages = str(list(iter(lambda: overheard.get_message(timeout=0.2), None)))
    assert f"changed {thread}" in messages
    assert f"live {thread}" not in messages  # Nobody is watching.
    assert "private" not in messages


def test_a_database_that_is_frozen_or_does_not_finish_a_query_is_not_ready(empty_install):
    install, port = empty_install, free_port()
    database = install.enter_context(servers.postgres_server())
    install.env["DATABASE_URL"] = f"{database.url}/postgres"
    other = install.enter_context(psycopg.connect(install.env["DATABASE_URL"], autocommit=True))
    other.execute("CREATE TABLE django_migrations ()")
    server = install.start("webapp.asgi:application", "--port", str(port), program="uvicorn")
    server.url = f"http://127.0.0.1:{port}"
    eventually(lambda: listening(port) and readiness(server) == (200, []), 120)
    with database.frozen():
        assert readiness(server) == (503, ["database"])
    with other.transaction():
        other.execute("LOCK django_migrations")
        assert readiness(server) == (503, ["database"])
    eventually(lambda: readiness(server) == (200, []))


@pytest.mark.parametrize(
    ("trusted", "host", "outcome"),
    [
        (True, "127.0.0.1", "accepted"),
        (False, "127.0.0.1", "refused"),
        (True, "localhost", "refused"),
    ],
)
def test_every_client_verifies_the_certificate_of_redis(empty_install, trusted, host, outcome):
    install = empty_install
    certificate = servers.make_certificate(install.folder / "redis.pem")
    broker = install.enter_context(servers.redis_server(certificate))
    install.env["REDIS_URL"] = broker.url.replace("127.0.0.1", host)
    install.env["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
    if trusted:
        install.env["TREADLE_CA_FILE"] = str(certificate)
    done = install.run("-c", TRY_EACH_CLIENT, program="python")
    assert done.stdout.splitlines() == [outcome] * 3, done.stderr
