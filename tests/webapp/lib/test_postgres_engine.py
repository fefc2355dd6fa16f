from contextlib import nullcontext

import psycopg
import pytest
from django.db import Error
from django.db.utils import ConnectionHandler

from agent_worker.scripted.replies import say, shell
from tests.support import servers
from webapp.lib.db.postgres import base, database_settings


@pytest.fixture
def server(request, postgres):
    is_pooled = getattr(request, "param", "") == "pooled"
    with servers.pgbouncer(postgres) if is_pooled else nullcontext(postgres) as url:
        yield url


@pytest.fixture
def database(server, django_db_blocker):
    # By an alias of its own, since Django keeps one pool for each.
    found = database_settings(f"{server}/postgres?application_name=engine")
    wrapper = ConnectionHandler({"default": {}, "engine": found})["engine"]
    with django_db_blocker.unblock():
        yield wrapper
        wrapper.close()
        wrapper.close_pool()


def test_connections_that_the_server_has_closed_are_passed_over(database, postgres):
    database.pool.open()
    for each in [database.pool.getconn(60) for _ in range(10)]:
        database.pool.putconn(each)
    with psycopg.connect(f"{postgres}/postgres") as other:
        ours = "FROM pg_stat_activity WHERE application_name = 'engine'"
        assert other.execute(f"SELECT pg_terminate_backend(pid, 60000) {ours}").rowcount == 10
    assert database.cursor().execute("SELECT 1").fetchone() == (1,)


def test_a_pool_that_has_given_up_connecting_goes_on_for_those_who_wait(database, monkeypatch):
    pool, connect = database.pool, psycopg.Connection.connect

    def after_three_refusals(*arguments, **options):
        if pool.get_stats()["connections_num"] <= 3:
            raise psycopg.OperationalError("the database system is starting up")
        return connect(*arguments, **options)

    monkeypatch.setattr(psycopg.Connection, "connect", after_three_refusals)
    pool.reconnect_timeout = 0.01
    assert database.cursor().execute("SELECT 1").fetchone() == (1,)
    assert pool.get_stats()["connections_errors"] == 3


@pytest.mark.parametrize("server", ["direct", "pooled"], indirect=True)
def test_a_frozen_transaction_loses_its_locks(database, postgres, monkeypatch):
    monkeypatch.setattr(base, "MAX_IDLE_TRANSACTION", "200ms")
    database.set_autocommit(False)
    database.cursor().execute("SELECT pg_advisory_xact_lock(7)")
    with psycopg.connect(f"{postgres}/postgres", options="-c lock_timeout=60s") as other:
        other.execute("SELECT pg_advisory_xact_lock(7)")
    with pytest.raises(Error):
        database.commit()


def test_workers_run_tasks_behind_pgbouncer(team_install, postgres, model, origin):
    install, direct = team_install, team_install.env["DATABASE_URL"]
    pooler = install.enter_context(servers.pgbouncer(postgres))
    install.env["DATABASE_URL"] = direct.replace(postgres, pooler)
    install.use_model(model)
    workers = [install.worker(), install.worker()]
    model.will(*([shell(f"echo {number} >> count")] for number in range(12)), [say("Counted.")])
    task = install.json("run", "--repo", str(origin), "Count")
    assert (task["outcome"], task["answer"]) == ("completed", "Counted.")
    assert install.run("backup", "backup.tar").returncode == 0
    assert "through a connection pooler" in install.run("restore", "backup.tar", "--replace").stderr
    assert not any("Error" in each.log.read_text() for each in workers)
