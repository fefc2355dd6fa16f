"""Keeps what is needed to find the cause of a broken promise without another run."""

import json
import shutil
import signal
import subprocess
import traceback
from contextlib import suppress

from benchmarks.drill.cluster import SECRET_KEY
from tests.support import eventually
from tests.support.servers import postgres_tools
from webapp.threads.models import Thread


def keep_evidence(folder, cluster, drill, verdict):
    (folder / "tasks").mkdir(parents=True)
    (folder / "verdict.txt").write_text(f"{verdict}\n")
    (folder / "secret_key").write_text(SECRET_KEY)
    for keep in (_logs, _received, _disks, _database, _tasks):
        try:
            keep(folder, cluster, drill)
        except Exception:  # Whatever has broken must not cost the other parts.
            traceback.print_exc()


def _logs(folder, cluster, drill):
    for host in drill.faults.hosts:
        host.process.send_signal(signal.SIGCONT)
        host.process.send_signal(signal.SIGUSR1)  # Celery then prints each thread's stack.
        with suppress(AssertionError):
            eventually(lambda log=host.process.log: "MainThread" in log.read_text(), 15)
    for log in cluster.folder.glob("*.log"):
        shutil.copy(log, folder)


def _received(folder, cluster, drill):
    received = {
        "commands": cluster.agent.runs,
        "mails": [mail.as_string() for mail in cluster.smtp.mails],
        "webhooks": cluster.webhooks,
        "slack": cluster.slack.messages,
        "refused saves": drill.people.refusals,
    }
    (folder / "received.json").write_text(json.dumps(received, indent=1))


def _disks(folder, cluster, _):
    homes = ["home", *cluster.homes]
    subprocess.run(["tar", "-czf", folder / "homes.tar.gz", "-C", cluster.folder, *homes])


def _database(folder, cluster, drill):
    dump = [postgres_tools() / "pg_dump", "-f", folder / "database.sql"]
    subprocess.run([*dump, f"{cluster.postgres.url}/postgres"], timeout=120)
    shop = drill.people.shop
    posts = {"comments": shop.listed("issues/comments"), "pulls": shop.listed("pulls")}
    posts["reviews"] = [shop.call("GET", f"pulls/{n}/reviews") for n in drill.people.reviewed]
    (folder / "forge.json").write_text(json.dumps(posts, indent=1))


def _tasks(folder, _, drill):
    for thread in Thread.objects.all():
        times = dict(thread.events.values_list("number", "created_at"))
        seen = drill.seen(thread)
        lines = [f"{times.get(n)} {n} {event.model_dump_json()}" for n, event in seen.events]
        lines += [f"status: {seen.status} {seen.error}", f"saved: {seen.edits}", seen.patch]
        if seen.watched != seen.recorded:
            lines += [f"watched: {seen.watched}", f"recorded: {seen.recorded}"]
        (folder / f"tasks/{seen.name}.txt").write_text("\n".join(lines))
