"""Kept sandboxes on real processes: one server, and two workers on hosts of their own."""

import psutil
import psycopg
from celery import Celery

from agent_worker.scripted.replies import say, shell
from agent_worker.tools.base import NEW_SANDBOX
from tests.support import eventually
from tests.support.hosts import Host
from tests.support.model import escalated

# It ends with the sandbox, and changes a file when it is told to.
SERVER = (
    "echo warm > /tmp/mark; touch started; "
    "(until [ -e go.log ]; do sleep 0.05; done; touch later; sleep 600) >/dev/null 2>&1 &"
)
# The turn then waits, so what the server writes belongs to its work.
ASKING = [escalated("true", "example.test")]


def restarts(model):
    return " ".join(model.texts("developer")).count(NEW_SANDBOX)


def have_it_write(home):
    [tree] = home.glob("workspaces/*/work")
    (tree / "go.log").touch()
    eventually((tree / "later").exists)


def has_sandbox(process):
    return any(each.name() == "bwrap" for each in psutil.Process(process.pid).children())


def test_only_a_server_keeps_a_sandbox_and_it_saves_that_before_it_stops(install, model, origin):
    install.use_model(model)
    model.will([say("Hello.")], [shell(SERVER)], ASKING)
    task = install.json("run", "--repo", str(origin), "Go")["thread"]
    assert "Start `treadle up`" in install.run("sandbox", task, "--open").stderr

    server = install.up()
    assert install.json("sandbox", task, "--open")["state"] == "open"
    assert not model.requests[1:]
    install.json("run", "--thread", task, "--approvals", "on-request", "More")
    have_it_write(install.home)
    server.terminate()
    assert server.wait(60) == 0
    assert "shut down" in install.json("sandbox", task)["reason"]
    install.run("wait", task, "--patch", "out.patch")
    assert "b/later" in (install.folder / "out.patch").read_text()


def test_follow_ups_go_to_the_owner_until_it_is_killed(team_install, model, origin):
    cli = team_install
    cli.use_model(model)
    cli.env["TREADLE_SECRET_KEY"] = "one key for all hosts " * 3
    assert cli.json("list") == []  # It makes the storage that the hosts share.
    hosts = [Host(cli, "one"), Host(cli, "two")]
    with Celery(broker=cli.env["REDIS_URL"], set_as_current=False, fixups=[]) as app:
        eventually(lambda: all(each.answers(app) for each in hosts), 120)
    model.will([shell(SERVER)], [say("Done.")])
    task = cli.json("run", "--repo", str(origin), "Go")["thread"]
    other, owner = sorted(hosts, key=lambda each: has_sandbox(each.process))
    for _ in range(2):  # The broker gives the workers their wake-ups in turn.
        model.will([shell("cat /tmp/mark")], [say("Done.")])
        cli.json("run", "--thread", task, "More")
        assert model.outputs()[-1].endswith("warm\n")
    assert (restarts(model), has_sandbox(other.process)) == (0, False)

    owner.process.kill()
    owner.process.wait()
    with psycopg.connect(cli.env["DATABASE_URL"], autocommit=True) as database:
        database.execute("UPDATE threads_keptsandbox SET lease_expires = now()")
    model.will([shell(f"ls started /tmp/mark; {SERVER}")], ASKING)
    cli.json("run", "--thread", task, "--approvals", "on-request", "More")
    assert "'/tmp/mark': No such file or directory\nstarted" in model.outputs()[-1]
    assert restarts(model) == 1

    have_it_write(other.home)
    other.process.terminate()
    other.process.wait(60)
    cli.run("wait", task, "--patch", "out.patch")
    assert "b/later" in (cli.folder / "out.patch").read_text()
