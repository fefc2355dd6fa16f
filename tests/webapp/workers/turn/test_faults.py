"""Recovery, on real processes. What the drill strikes at random is struck here at its worst."""

import re
import select
import shutil
import signal
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import psycopg
import pytest

from agent_worker.scripted.replies import say, shell
from tests.support import disks, eventually, listening, servers
from tests.support.bucket import use_bucket
from tests.support.databases import create_migrated_postgres
from tests.support.hosts import Host
from webapp.workers.turn.setbacks import MAX_CRASHES

WAIT = "echo ran >> count; until [ -e go.log ]; do sleep 0.05; done; echo finished"


@pytest.fixture(autouse=True)
def _patience(install):
    install.timeout = 400


@pytest.fixture
def cli(install, model):
    install.use_model(model)
    return install


def work_tree(home, name="count"):
    return eventually(lambda: list(home.glob(f"workspaces/*/work/{name}")), 90)[0].parent


def only_task(install):
    [task] = install.json("list")
    return task["thread"]


def sql(install, query):
    with psycopg.connect(install.env["DATABASE_URL"], autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None


def test_up_finishes_a_command_after_sigterm_and_recovers_from_sigkill(cli, model, origin):
    cli.env["TREADLE_GRACE_SECONDS"] = "300"
    model.will([shell(WAIT)], [shell("touch second; sleep 600")], [say("Done.")])
    server = cli.up()
    run = cli.start("run", "--repo", str(origin), "Go")
    tree = work_tree(cli.home)
    run.kill()
    server.terminate()
    eventually(lambda: not listening(int(server.url.rpartition(":")[2])))
    (tree / "go.log").touch()
    assert server.wait(60) == 0
    assert len(model.requests) == 1

    server = cli.up()
    work_tree(cli.home, "second")
    server.kill()
    server.wait()
    [left] = cli.home.glob("tmp/*")
    cli.up()
    assert cli.json("wait", only_task(cli), "--patch", "out.patch")["answer"] == "Done."
    finished, cut = model.outputs()
    assert finished.endswith("finished\n")
    assert cut.startswith("Interrupted")
    assert (cli.folder / "out.patch").read_text().count("+ran") == 1
    assert not left.exists()


def test_a_turn_that_kills_every_worker_fails_with_its_work_kept(cli, model, origin):
    model.will(*([shell(f"touch {n}; sleep 600")] for n in range(MAX_CRASHES)))
    command = ["run", "--repo", str(origin), "Go"]
    for number in range(MAX_CRASHES):
        run = cli.start(*command)
        tree = work_tree(cli.home, number)
        run.kill()
        run.wait()
        command = ["wait", tree.parent.name.removeprefix("task-")[:36]]
    assert "4 workers died" in cli.json(*command)["error"]
    assert (tree / "0").exists()


def test_a_frozen_workers_sandbox_cannot_spoil_the_workspace(team_install, model, origin):
    cli = team_install
    cli.use_model(model)
    spoil = "echo kept > count; until [ -e go.log ]; do sleep 0.05; done; echo spoilt > count"
    model.will([shell(spoil)], [shell("touch go.log; sleep 0.5; cat count")], [say("Done.")])
    frozen = cli.start("run", "--repo", str(origin), "Go")
    cli.callback(frozen.send_signal, signal.SIGCONT)
    work_tree(cli.home)
    frozen.send_signal(signal.SIGSTOP)
    sql(cli, "UPDATE threads_thread SET lease_expires = now() - interval '1 s'")
    Host(cli, "beside", cli.home)
    eventually(lambda: sql(cli, "SELECT 1 FROM threads_thread WHERE status = 'completed'"), 90)
    assert model.outputs()[-1].endswith("kept\n")
    before = sql(cli, "SELECT last_event, checkpoint_id FROM threads_thread")
    frozen.send_signal(signal.SIGCONT)
    assert frozen.wait(60) == 0
    assert sql(cli, "SELECT last_event, checkpoint_id FROM threads_thread") == before
    [tree] = cli.home.glob("workspaces/*/work")
    assert (tree / "count").read_text() == "kept\n"


def test_a_command_outlasts_a_database_that_is_away_for_longer_than_the_lease(
    cli, model, origin, migrated_folder
):
    postgres = cli.enter_context(servers.postgres_server(durable=False))
    cli.env["DATABASE_URL"] = create_migrated_postgres(postgres.url, "treadle", migrated_folder)
    model.will([shell(WAIT)], [say("Done.")])
    run = cli.start("run", "--repo", str(origin), "Go")
    tree = work_tree(cli.home)
    # Frozen, so that it sees the lease run out only once the server is back.
    run.send_signal(signal.SIGSTOP)
    sql(cli, "UPDATE threads_thread SET lease_expires = now()")
    postgres.close()
    run.send_signal(signal.SIGCONT)
    (tree / "go.log").touch()
    postgres.start()
    assert run.wait(90) == 0
    assert model.outputs()[0].endswith("finished\n")
    assert sql(cli, "SELECT crashes FROM threads_turn") == [(0,)]


class Unanswering(socketserver.ThreadingTCPServer):
    """A proxy that hangs up in place of answering the chosen commits of replies and outputs."""

    daemon_threads = True
    commits = 0

    def __init__(self, port, cuts):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.cuts = port, cuts
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, client, _):
        stores, prepared = False, []
        with socket.create_connection(("127.0.0.1", self.port)) as server, suppress(OSError):
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if source is client:
                    prepared += re.findall(rb"(_pg3_\d+\0)[^\0]*INSERT INTO threads_item", data)
                    stores = any(x in data for x in (b"INSERT INTO threads_item", *prepared))
                elif stores and data.endswith(b"SELECT 1\0Z\0\0\0\5I"):  # It has committed.
                    self.commits += 1
                    if self.commits in self.cuts:
                        return
                (server if source is client else client).sendall(data)


def test_a_commit_whose_answer_is_lost_doubles_nothing(team_install, model, origin):
    cli, direct = team_install, team_install.env["DATABASE_URL"]
    cli.use_model(model)
    port = urlsplit(direct).port
    # The first call, which is then marked but not run; the second one's output; and the answer.
    proxy = cli.enter_context(Unanswering(port, cuts={1, 4, 5}))
    cli.callback(proxy.shutdown)
    cli.env["DATABASE_URL"] = direct.replace(f":{port}/", f":{proxy.server_address[1]}/")
    model.will([shell("touch unrun")], [shell("echo ran >> count; echo finished")], [say("Done.")])
    done = cli.run("run", "--repo", str(origin), "Go", "--patch", "out.patch")
    assert done.stdout == "Done.\n", done.stderr
    assert proxy.commits == 5
    assert model.texts("user").count("Go") == done.stderr.count("$ echo ran") == 1
    unrun, ran = model.outputs()
    assert (unrun.startswith("Interrupted"), ran.endswith("finished\n")) == (True, True)
    patch = (cli.folder / "out.patch").read_text()
    assert (patch.endswith("@@\n+ran\n"), "unrun" in patch) == (True, False)
    assert sql(cli, "SELECT crashes FROM threads_turn") == [(0,)]


@pytest.mark.parametrize("small", ["", "storage"])
def test_a_full_disk_fails_the_task_and_damages_nothing(cli, model, origin, small):
    """The home holds SQLite, the workspace and the temporary files."""
    inside = disks.mount_for(cli, cli.home / small, 40)

    def fill(request):
        disks.fill(inside)
        return [say("Long. " * 20_000)]

    model.will([shell("echo kept > work")], fill)
    failed = cli.json("run", "--repo", str(origin), "Go")
    assert failed["status"] == "failed"
    assert failed["error"].startswith("The disk is full")

    if not small:
        key = (inside / "secret_key").read_text()
        disks.fill(inside)  # Also the room that the reserve has made.
        for command in (["backup", cli.home / "backup.zip"], ["rotate-key"]):
            refused = cli.run(*command)
            assert (refused.returncode, refused.stderr[:16]) == (1, "The disk is full")
        assert not [*inside.glob("backup*"), *inside.glob(".treadle-*"), *inside.glob("*.new")]
        assert (inside / "secret_key").read_text() == key

    disks.free(inside)
    model.will([say("Done.")])
    again = cli.json("run", "--thread", failed["thread"], "Go on", "--patch", "out.patch")
    assert again["answer"] == "Done."
    assert (cli.folder / "out.patch").read_text().endswith("+kept\n")


def test_hosts_that_share_only_a_bucket_take_turns_and_erase(team_install, model, origin):
    cli, bucket = team_install, use_bucket(team_install)
    cli.use_model(model)
    model.will([shell("echo 1 > work")], [say("One.")], [shell("echo 2 >> work")], [say("Two.")])
    task = cli.json("run", "--repo", str(origin), "Go")["thread"]
    shutil.rmtree(origin)  # So that the base commit too must come from the bucket.
    cli.env["TREADLE_HOME"] = str(cli.folder / "other-host")
    assert cli.json("run", "--thread", task, "More", "--patch", "out.patch")["answer"] == "Two."
    assert (cli.folder / "out.patch").read_text().endswith("+1\n+2\n")
    assert not list(cli.folder.glob("*/storage/*"))

    stored = bucket.objects.filter(Prefix=f"treadle/threads/{task}/")
    assert list(stored)
    assert cli.run("erase", task).returncode == 0
    assert not list(stored.all())
