"""Every kind of content on PostgreSQL, Redis and S3: sealed, restored elsewhere, and erased."""

import base64
import re
import uuid
from zipfile import ZipFile

import redis
from django.db import models

from agent_worker.scripted.replies import say, shell
from tests.support import eventually, free_port, servers
from tests.support.bucket import use_bucket
from tests.support.evals import UNITTEST, fix_add
from tests.support.git import git, make_repository
from tests.support.gitlab_stage import GitLabStage
from tests.support.install import Install
from tests.support.planting import SERVE, Person, Planting
from tests.support.receivers import Receiver
from tests.support.slack import APP_TOKEN, BOT_TOKEN, FakeSlack
from tests.support.tables import DELETED, columns, tables
from tests.support.traces import dump, files, objects, places, postgres_files, query, redis_traffic
from webapp import sealing
from webapp.operations.rows import SECRET_FIELDS

PREPARE = """
from django.test import Client
from webapp.accounts.actions.owner import ensure_owner
from webapp.accounts.actions.tokens import create_token
from webapp.accounts.models import Team
(owner := ensure_owner()).change(email="ada@example.test")
(browser := Client()).force_login(owner)
print(create_token(owner, Team.objects.get(), "Test", "write"), browser.session.session_key)
"""
LINK = """
INSERT INTO slack_account (connection_id, membership_id, person, name)
SELECT c.id, m.id, 'U0ANN', 'ann' FROM slack_connection c, accounts_membership m
"""
# These hold something only for a moment, after a fault, or with an automatic setup.
NOT_PLANTED = {
    "pulls_publication.sealed_reason",
    "threads_inboxmessage.sealed_text",
    "threads_keptsandbox.sealed_reason",
    "threads_thread.sealed_environment",
}


def sealed(install):
    """Returns every value that is sealed under a thread's key, as (column, thread, bytes)."""
    selects = (
        f"SELECT '{table}.{column}', {'id' if table == 'threads_thread' else 'thread_id'}::text, "
        f"{column} FROM {table} WHERE {column} <> ''"
        for table, column in columns(models.BinaryField)
    )
    return set(query(install, " UNION ALL ".join(selects)))


def under_the_secret_key(install):
    """Opens what is sealed under the instance's key, which no erasure destroys."""
    key = sealing.derive(install.env["TREADLE_SECRET_KEY"])
    selects = (f"SELECT '{t}', {c} FROM {t} WHERE {c} <> ''" for t, c in columns(SECRET_FIELDS))
    for table, value in query(install, " UNION ALL ".join(selects)):
        yield table, key.open(base64.b64decode(value))


def stored(bucket, prefix):
    found = bucket.objects.filter(Prefix=f"{prefix}/threads/")
    return {(*each.key.split("/")[2:], each.e_tag) for each in found}


def succeed(install, *arguments):
    done = install.run(*arguments)
    assert done.returncode == 0, done.stderr


def traces_in_backup(install, file, marker, content):
    """Makes a backup, and returns those of the sealed values that are in it."""
    succeed(install, "backup", str(file), "--with-key")
    with ZipFile(file) as backup:
        entries = [(name, name.encode() + backup.read(name)) for name in backup.namelist()]
    assert places(entries, marker.encode()) == []
    values = set(re.findall(rb'"([A-Za-z0-9+/=]+)"', b"".join(data for _, data in entries)))
    found = {each for each in content if base64.b64encode(each[2]) in values}
    assert any(name.startswith("storage/threads/") for name, _ in entries) == bool(found)
    return found


def assert_erased(install, bucket):
    assert (sealed(install), stored(bucket, "treadle")) == (set(), set())
    rows = (f"SELECT '{x}' FROM {x}" for x in (each._meta.db_table for each in tables(DELETED)))
    assert query(install, " UNION ".join(rows)) == []


def attach(person, folder):
    origin = make_repository(folder / "shop", {".gitignore": "*.log\n"})
    fix_add(origin)
    git(origin, "clone", "-q", ".", str(folder / "checkout"))
    repository = person.post("repositories", address=str(origin))["id"]
    person.send("PATCH", f"repositories/{repository}/environment", checks=UNITTEST)
    return repository, folder / "checkout"


def publish_on_gitlab(person, model, word, gitlab):
    """The word is not in the commit, since what is pushed stays."""
    stage = GitLabStage(gitlab, {"index.html": "<h1>Shop</h1>"})
    forge = person.post("forges", kind="gitlab", url=gitlab.url, token=stage.bot.token)["id"]
    repository = person.post("repositories", address=stage.repo, forge=forge)["id"]
    pages = {"dev_server": SERVE, "pages": "localhost:8000"}
    person.send("PATCH", f"repositories/{repository}/environment", **pages)
    planting = Planting(person, model, word, repository, checkout=None)
    task = planting.call_a_webhook(
        [shell(f"echo Store > index.html; echo {word}_file > /tmp/{word}_upload.txt")],
        [say(f"See [the report](/tmp/{word}_upload.txt).")],
        [say(f"Rename the shop\n\n{word}_description")],
    )
    assert len(stage.state.uploads) == 3
    assert f"{word}_description" in stage.forge.pull(stage.repo, 1).body
    (page,) = task["checks"]["screenshots"]["pages"]
    planting.shown[f"tasks/{task['id']}/images/{page['after']['image']}"] = ""
    return planting


def test_content_is_never_readable_is_restored_and_is_erased(
    team_install, postgres, model, gitlab, tmp_path_factory
):
    install, outside = team_install, tmp_path_factory.mktemp("laptop")
    marker = f"marker{uuid.uuid4().hex[:12]}"
    bucket = use_bucket(install)
    traffic = install.enter_context(redis_traffic(install.env["REDIS_URL"]))
    slack, receiver = install.enter_context(FakeSlack()), install.enter_context(Receiver())
    (install.folder / "tmp").mkdir()
    install.use_model(model)
    install.env |= {
        "TMPDIR": str(install.folder / "tmp"),
        "TREADLE_PROVIDER_ZDR": "1",
        "TREADLE_SLACK_API_URL": slack.url,
        "TREADLE_SMTP_URL": f"smtp://127.0.0.1:{free_port()}",  # It is down, so mail stays queued.
        "TREADLE_PRIVATE_HOSTS": f"{receiver.host},{gitlab.url.partition('//')[2]}",
    }
    token, session = install.manage("shell", "-v0", "-c", PREPARE).stdout.split()
    server = install.up("--no-workers")
    install.env["TREADLE_HOME"] = str(install.folder / "other-host")
    install.worker()
    install.env["TREADLE_HOME"] = str(install.home)

    person = Person(install, server.url, token, session)
    person.post("webhooks", url=receiver.url)
    person.send("PATCH", "me/notifications", needs_you="mail", failed="mail")
    person.send("PUT", "slack", bot_token=BOT_TOKEN, app_token=APP_TOKEN)
    query(install, LINK)
    eventually(lambda: slack.sockets.open)
    shop = Planting(person, model, marker, *attach(person, outside))
    shop.ask_in_slack(slack)
    shop.work_in_a_sandbox()
    shop.compare_attempts()
    shop.review_a_branch()
    shop.run_an_eval()
    published = publish_on_gitlab(person, model, marker, gitlab)
    before = shop.read_back(person) | published.read_back(person)
    eventually(lambda: places(receiver.requests, marker.encode()))
    eventually(lambda: query(install, "SELECT 1 FROM oversight_flag"), 120)
    assert query(install, "SELECT 1 FROM notifications_notification")
    content = sealed(install)
    every_column = {f"{table}.{column}" for table, column in columns(models.BinaryField)}
    assert every_column - {column for column, _, _ in content} <= NOT_PLANTED

    def everywhere():
        yield from dump(install)
        yield from under_the_secret_key(install)
        yield from ((f"PostgreSQL: {path}", data) for path, data in postgres_files(install))
        yield from objects(bucket)
        yield from files(install.folder)
        yield "Redis's traffic", traffic()

    # While the tasks exist, only their workspaces can be read.
    found = places(everywhere(), marker.encode())
    assert found
    assert [each for each in found if "/other-host/workspaces/" not in str(each)] == []

    everything, after_zdr = outside / "everything.zip", outside / "zdr.zip"
    assert traces_in_backup(install, everything, marker, content) == content
    for each in (shop, published):
        person.send("PATCH", f"repositories/{each.repository}", zdr=True)
    assert traces_in_backup(install, after_zdr, marker, content) == set()

    with Install(tmp_path_factory.mktemp("restored")) as other:
        query(install, f"CREATE DATABASE {(database := f'restored_{uuid.uuid4().hex}')}")
        other.env |= {name: value for name, value in install.env.items() if "AWS_" in name}
        other.env["DATABASE_URL"] = f"{postgres}/{database}"
        other.env["REDIS_URL"] = other.enter_context(servers.redis())
        other.env["TREADLE_STORAGE_URL"] = "s3://files/restored"
        succeed(other, "restore", str(everything))
        assert sealed(other) >= content
        assert stored(bucket, "restored") == stored(bucket, "treadle")
        succeed(other, "rotate-key")
        there = Person(other, other.up("--no-workers").url, token, "")
        assert shop.read_back(there) | published.read_back(there) == before

    for each in person.get("evals")["items"]:
        person.post(f"evals/{each['id']}/erase")
    for each in person.get("tasks")["items"]:
        person.post(f"tasks/{each['id']}/erase")
    eventually(lambda: not query(install, "SELECT 1 FROM threads_thread WHERE NOT swept"))
    eventually(lambda: not list(install.folder.glob("*/workspaces/*")))
    eventually(lambda: not any(marker in str(each) for each in slack.posted()))
    assert_erased(install, bucket)

    # The control: one search finds a word that is put in each place, and so would find the marker.
    control = f"control{uuid.uuid4().hex}"
    query(install, f"UPDATE accounts_team SET name = '{control}'")
    person.post("saved-tasks", name="Control", prompt=control, repositories=[shop.repository])
    bucket.put_object(Key="object", Body=base64.b64encode(f"in {control}".encode()))
    redis.Redis.from_url(install.env["REDIS_URL"]).set("key", control)
    with server.log.open("a") as log:
        log.write(control)
    last = list(everywhere())
    found = {str(each).partition(": ")[0] for each in places(last, control.encode())}
    assert found >= {"accounts_team", "saved_tasks_savedtask", "PostgreSQL", "object", "b'key'"}
    assert found >= {"Redis's traffic", str(server.log)}
    assert places(last, marker.encode()) == []
