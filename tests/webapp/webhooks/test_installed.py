"""Notifications and webhooks in real processes."""

import json
import threading
from zipfile import ZipFile

import psycopg

from agent_worker.scripted.replies import say
from tests.support import eventually
from tests.support.attempts import ask
from tests.support.model import escalated
from tests.support.receivers import Receiver
from tests.support.smtp import Smtp
from webapp.notifications.models import Notification
from webapp.operations.backup import back_up

PREPARE = """
from webapp.accounts.actions.owner import ensure_owner
from webapp.accounts.actions.tokens import create_token
from webapp.accounts.models import Team
(owner := ensure_owner()).change(email="ada@example.test")
print(create_token(owner, Team.objects.get(), "Test", "write"))
"""


def test_two_workers_send_each_message_once(team_install, model, origin):
    install = team_install
    smtp, quick, slow = (install.enter_context(each()) for each in (Smtp, Receiver, Receiver))
    database = install.enter_context(psycopg.connect(install.env["DATABASE_URL"], autocommit=True))
    install.use_model(model)
    install.env |= {"TREADLE_SMTP_URL": smtp.url, "TREADLE_AUTOMATIC_SETUP": "false"}
    install.env["TREADLE_PRIVATE_HOSTS"] = f"{quick.host},{slow.host}"
    token = install.manage("shell", "-v0", "-c", PREPARE).stdout.strip()
    server = install.up("--no-workers")
    install.worker()
    second = install.start("-A", "webapp", "worker", "-n", "second", program="celery")
    count = "SELECT count(*) FROM operations_worker"
    eventually(lambda: second.poll() is None and database.execute(count).fetchone()[0] >= 2, 120)

    install.env |= {"TREADLE_URL": server.url, "TREADLE_TOKEN": token}
    install.run("webhooks", "add", slow.url)
    secret = install.run("webhooks", "add", quick.url, "--name", "Quick").stdout.strip()
    assert install.json("notifications", "--ready", "mail")["ready"] == "mail"
    slow.answers, quick.answers = [release := threading.Event()], [503]
    install.callback(release.set)
    model.will([escalated("echo 1 > a.txt", "docs.example.test")], [say("Done.")])
    task = install.json("run", "--repo", str(origin), "--approvals", "on-request", "Write a file")
    assert task["outcome"] == "waiting"

    # The command was following the task. It has left, and this ends the wait for its next report.
    watching = "DELETE FROM accounts_cacheentry WHERE cache_key LIKE '%watching:%'"
    assert database.execute(watching).rowcount == 1
    eventually(lambda: smtp.mails)
    eventually(lambda: len(quick.requests) == 2)
    install.run("approve", task["thread"])
    eventually(lambda: len(smtp.mails) >= 2 and len(quick.requests) >= 3, 120)
    assert install.run("webhooks", "resend", "quick", quick.ids[2]).returncode == 0

    assert [each["Subject"] for each in smtp.mails] == [
        "[Treadle] Needs approval: Write a file",
        "[Treadle] Done: Write a file",
    ]
    sent = [each["type"] for each in quick.verified(secret)]
    assert sent == ["task.waiting"] * 2 + ["task.completed"] * 2
    assert quick.ids[0] == quick.ids[1] != quick.ids[2] == quick.ids[3]


def test_a_restore_and_a_new_key_keep_the_secret_and_send_nothing_old(
    install, start, webhook, receiver, settings, monkeypatch, tmp_path
):
    monkeypatch.setattr(settings.CONFIG, "smtp_url", "smtp://127.0.0.1")
    ask(start())
    assert Notification.objects.exists()
    back_up(tmp_path / "backup.zip", with_key=True)
    install.env["TREADLE_PRIVATE_HOSTS"] = receiver.host
    for command in (("restore", "backup.zip"), ("rotate-key",)):
        assert (done := install.run(*command)).returncode == 0, done.stderr

    (held,) = json.loads(install.run("webhooks", "deliveries", "dashboard", "--json").stdout)
    assert held["state"] == "failed"
    assert "restored from a backup" in held["problem"]
    assert install.json("webhooks", "resend", "Dashboard", held["id"])["state"] == "delivered"
    assert [each["data"]["title"] for each in receiver.verified(webhook.secret)] == ["Do it"]
    with ZipFile(tmp_path / "backup.zip") as backup:
        assert not [name for name in backup.namelist() if "notifications_notification" in name]
