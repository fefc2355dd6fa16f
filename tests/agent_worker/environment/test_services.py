from contextlib import closing
from urllib.parse import unquote, urlsplit

import pytest

from agent_worker.environment import runtimes, scripts, services
from agent_worker.environment.definition import Service
from agent_worker.sandbox.backend import Spec
from agent_worker.sandbox.bubblewrap import BubblewrapBackend
from agent_worker.sandbox.egress import Egress
from agent_worker.sandbox.protocol import Rights
from tests.support import conda, program
from tests.support.conda import run

USER, DATABASE = "o'k \\\"$(x)`é", "d`'\\\"; -é"
PASSWORD = "p'\\@:/ #$(touch ~/ran)\"\n%é;"
ACCOUNT = {"user": USER, "password": PASSWORD, "database": DATABASE}
POSTGRESQL = Service(name="postgresql", port=5544, **ACCOUNT)
REDIS = Service(name="redis", password=PASSWORD, database="20")
TABLES = "psql -Atc \"select count(*) from pg_tables where tablename = 'notes'\""
REDIS_CLI = 'redis-cli --no-auth-warning -u "$REDIS_URL"'


def task(backend, name, wanted, snapshot="", variables=None):
    variables = services.variables(wanted) | (variables or {})
    return closing(backend.sandbox(Spec(name, snapshot=snapshot, variables=variables), Egress()))


def start(sandbox, wanted):
    return run(sandbox, scripts.guarded(services.start_script(wanted)))


def test_the_systems_servers_run_with_the_projects_own_account_and_no_network(tmp_path):
    program("/usr/lib/postgresql/*/bin/initdb", "/usr/bin/initdb")
    program("localedef")
    program("/usr/sbin/mariadbd", "/usr/bin/mariadbd")
    backend, wanted = (
        BubblewrapBackend(tmp_path),
        [POSTGRESQL, Service(name="mysql", **ACCOUNT), REDIS],
    )
    log, *setup = conda.set_up(backend, services.setup_script(wanted))
    assert "stands in for MySQL." in log

    with task(backend, "task", wanted, *setup) as sandbox:
        sandbox.set_rights(Rights(write=False))
        code, printed = start(sandbox, wanted)
        assert (code, printed.splitlines()[1]) == (0, "MariaDB is running on port 3306."), printed
        assert [each.as_asked for each in runtimes.provided(sandbox, {})] == [True, False, True]
        who = "select current_user, current_database()"
        assert run(sandbox, f'psql "$DATABASE_URL" -Atc "{who}"') == (0, f"{USER}|{DATABASE}\n")
        order = "select string_agg(x, '' order by x) from unnest(array['B', 'a']) x"
        assert run(sandbox, f'psql -Atc "{order}"') == (0, "aB\n")  # As en_US sorts, unlike C.
        mysql = 'mysql -u "$MYSQL_USER" --default-character-set=utf8mb4 -Nr "$MYSQL_DATABASE"'
        answer = run(sandbox, f"{mysql} -e 'select current_user(), database()'")
        assert answer[1] in (f"{USER}@{host}\t{DATABASE}\n" for host in ("localhost", "127.0.0.1"))
        assert "Access denied" in run(sandbox, f"{mysql} -pwrong -e 'select 1'")[1]
        assert run(sandbox, "mysql -Ne 'select 1'") == (0, "1\n")
        assert "NOAUTH" in run(sandbox, "redis-cli ping")[1]

        # Another start leaves a running server alone, and brings back a dead one with its data.
        run(sandbox, f"{mysql} -e 'create table notes (n int)'; {REDIS_CLI} set note kept")
        kill = "pid=$(head -1 /tmp/treadle-services/mysql-3306.pid); kill -9 $pid"
        run(sandbox, f"{kill}; while [ -e /proc/$pid ]; do sleep 0.02; done")
        assert run(sandbox, services.RESTART)[0] == 0
        found = run(sandbox, f"{mysql} -e 'show tables'; {REDIS_CLI} get note")
        assert found == (0, "notes\nkept\n")
        assert run(sandbox, "find /workspace ~ -type f") == (0, "")
        assert run(sandbox, "psql -qc 'create table notes ()'; " + TABLES) == (0, "1\n")

        with task(backend, "another", [POSTGRESQL], *setup) as another:
            assert start(another, [POSTGRESQL])[0] == 0
            assert run(another, TABLES) == (0, "0\n")

        sandbox.close()  # Which kills the servers, as a crash does.
        assert start(sandbox, [POSTGRESQL])[0] == 0
        assert run(sandbox, TABLES) == (0, "0\n")


def test_a_bare_container_gets_its_servers_from_the_setup(container_backend, tmp_path):
    wanted = [POSTGRESQL, REDIS]
    # The setup runs as root, and a repair or a proof starts the servers there.
    script = services.setup_script(wanted) + services.start_script(wanted)
    script += "psql -h localhost -p 5544 -U postgres -c 'create table notes ()'"
    with conda.mirror(tmp_path) as mirror:
        log, *setup = conda.set_up(container_backend, script, mirror)
    assert "Installing PostgreSQL" in log

    with task(container_backend, "task", wanted, *setup) as sandbox:
        sandbox.set_rights(Rights(write=False))
        assert start(sandbox, wanted)[0] == 0
        found = run(sandbox, f"PGUSER=postgres PGDATABASE=postgres {TABLES}; {REDIS_CLI} ping")
        assert found == (0, "0\nPONG\n")
        assert runtimes.provided(sandbox, {})[0].sentence.startswith("PostgreSQL 17.")


def test_a_server_that_cannot_start_says_why_and_the_others_run(tmp_path):
    program("/usr/bin/redis-server", "/usr/bin/valkey-server")
    taken, refused = Service(name="redis", password="other"), Service(name="redis", user="a b")
    wanted = [Service(name="redis"), taken.model_copy(update={"port": 7000})]
    wanted += [refused.model_copy(update={"port": 7001})]
    with task(BubblewrapBackend(tmp_path), "task", wanted) as sandbox:
        listen = "import socket, os, time; s = socket.create_server(('127.0.0.1', 7000))"
        run(sandbox, f'python3 -c "{listen}; os.fork() or time.sleep(300)"')
        code, printed = start(sandbox, wanted)
        assert code == 1
        assert "Redis could not start. Another program is using port 7000." in printed
        assert "Spaces not allowed in ACL usernames" in printed
        assert run(sandbox, "redis-cli ping") == (0, "PONG\n")


@pytest.mark.parametrize("name", ["postgresql", "mysql"])
def test_names_and_passwords_stay_text_in_a_url_and_are_not_told_to_the_model(name):
    wanted = [Service(name=name, port=4000, **ACCOUNT)]
    url = urlsplit(services.variables(wanted)["DATABASE_URL"])
    assert (url.scheme, url.hostname, url.port) == (name, "127.0.0.1", 4000)
    parts = [url.username, url.password, url.path[1:]]
    assert list(map(unquote, parts)) == [USER, PASSWORD, DATABASE]
    assert "é" not in " ".join(services.describe(wanted))


def test_the_first_database_gets_the_shared_variable():
    wanted = [Service(name=name) for name in ("mysql", "postgresql", "redis")]
    found = services.variables(wanted)
    assert found["DATABASE_URL"] == found["MYSQL_URL"] == "mysql://root@127.0.0.1:3306/test"
    assert (found["PGUSER"], found["PGDATABASE"]) == ("postgres", "postgres")
    assert found["REDIS_URL"] == "redis://127.0.0.1:6379/0"
    assert ["DATABASE_URL" in each for each in services.describe(wanted)[:2]] == [True, False]
    assert services.setup_script([]) == services.start_script([]) == ""
